- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} logs pipeline --all-containers > /opt/exercise-logs/order.txt
