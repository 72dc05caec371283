"""The most that provision reads. Each is far above any real lab; docs/reference/reliability.md states them."""

SETTINGS_MB = 2
"""A file that people write: an inventory, a playbook, an SSH config."""
FILE_MB = 50
"""A manifest, a download or a report."""
OUTPUT_MB = 64
HOSTS = 10_000
GROUPS = 2_000
GROUPS_OF_A_HOST = 200
ENTRIES = 500_000
"""Hosts, their variables and children in an Ansible inventory, with its ranges spelt out."""
PATTERN_LENGTH = 1_000
LINE_LENGTH = 65_536
"""Of a host in an INI inventory, of ssh's arguments, and in an SSH config."""
PLAYS = 1_000
DEPTH = 100
TASK_FILES = 1_000
"""Imported by one play, or by one include."""
TASK_FILE_DEPTH = 25
VALUES = 400_000
"""Keys and values in an inventory or a playbook, with its aliases spelt out."""
MANIFEST_VALUES = 2_000_000
TEMPLATE_WORK = 20_000_000
"""Characters that one template may handle. An item of a list, or a turn of a loop, counts as many."""
