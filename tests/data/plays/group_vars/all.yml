course: k8s
colour: blue
from_groups: all
from_host: all
over_default: group
family: "{{ ansible_os_family }} for {{ course }}"
root: /srv/plays
