- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        address=$(kubectl -n {{ namespace }} get service web -o jsonpath='{.spec.clusterIP}')
        kubectl -n {{ namespace }} exec deployment/client -- sh -c "echo $address web >> /etc/hosts"
