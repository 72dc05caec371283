- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        cd /opt/exercise-user
        openssl x509 -req -in user.csr -CA /etc/kubernetes/pki/ca.crt -CAkey /etc/kubernetes/pki/ca.key \
            -set_serial 7 -days 1 -out user.crt
        kubectl -n {{ namespace }} create role reader --verb list --resource pods
        kubectl -n {{ namespace }} create rolebinding reader --role reader --user {{ user }}
