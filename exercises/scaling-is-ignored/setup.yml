- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} create deployment web --image {{ image }} -- \
            sh -c 'echo web > /tmp/index.html; trap exit TERM; httpd -f -p 8080 -h /tmp & wait'
        kubectl -n {{ namespace }} wait deployment --all --for condition=Available --timeout 3m
        sed -i 's|{{ fault.right }}|{{ fault.wrong }}|' /etc/kubernetes/manifests/kube-controller-manager.yaml
    - wait_for: {port: 10257, state: stopped}
    - shell: |
        kubectl -n {{ namespace }} scale deployment web --replicas {{ replicas }}
