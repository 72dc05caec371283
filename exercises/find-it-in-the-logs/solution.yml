- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} logs pipeline --all-containers | grep ERROR | cut -d = -f 2 > /opt/exercise-logs/order.txt
