from_file: "file of {{ course }}"
play_or_file: file
