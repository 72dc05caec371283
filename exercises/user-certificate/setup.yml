- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        install -d -m 777 /opt/exercise-user; cd /opt/exercise-user
        openssl req -new -newkey rsa:2048 -nodes -keyout user.key -subj /CN={{ user }} -out user.csr
        chmod 644 user.key
