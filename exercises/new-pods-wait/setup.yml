- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        sed -i 's|{{ fault.right }}|{{ fault.wrong }}|' /etc/kubernetes/manifests/kube-scheduler.yaml
    - wait_for: {port: 10259, state: stopped}
    - shell: |
        kubectl -n {{ namespace }} create deployment web --image {{ image }} --replicas 2 -- \
            sh -c 'echo web > /tmp/index.html; trap exit TERM; httpd -f -p 8080 -h /tmp & wait'
