- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        cd /opt/exercise-user
        openssl x509 -req -in user.csr -signkey user.key -days 1 -out user.crt
        kubectl -n {{ namespace }} create role reader --verb list --resource pods
        kubectl -n {{ namespace }} create rolebinding reader --role reader --user {{ user }}
