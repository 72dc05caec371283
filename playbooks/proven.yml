# After a proof has passed. Only from here on does a cluster count as good enough to push an older save out.
- version: 1

- name: Record the result
  hosts: first_control_plane
  quiet: true
  tasks:
    - mark_finished: {building: true}
