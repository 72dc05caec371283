- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        if kubectl get storageclass {{ name }}; then echo "The cluster has a StorageClass {{ name }} already." >&2; exit 1; fi
        touch {{ stash }}/is-ours
