- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl delete storageclass {{ name }} --ignore-not-found
      args: {removes: "{{ stash }}/is-ours"}
