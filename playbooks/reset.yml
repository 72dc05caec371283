# Back to prepared. Only `provision reset` has consent to destroy a cluster: under `provision run` this just
# cleans the hosts that are in none.
- version: 1

- import_playbook: save.yml

- name: Reset hosts
  hosts: nodes
  tasks:
    - reset_node
    - set_aside_foreign_configs
    - mark_finished
