included_one: "{{ course }} included"
