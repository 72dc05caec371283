- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n kube-system patch service kube-dns --type merge -p "{\"spec\": $(cat {{ stash }}/service)}"
        kubectl -n kube-system scale deployment coredns --replicas "$(cat {{ stash }}/replicas)"
      args: {removes: "{{ stash }}/replicas"}
