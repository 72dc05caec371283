- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n kube-system set selector service kube-dns k8s-app=kube-dns
      when: fault == 'selector'
    - shell: |
        kubectl -n kube-system scale deployment coredns --replicas 2
      when: fault == 'replicas'
    - shell: |
        kubectl -n kube-system patch service kube-dns --type json \
            -p '[{"op": "replace", "path": "/spec/ports/0/targetPort", "value": 53}]'
      when: fault == 'port'
