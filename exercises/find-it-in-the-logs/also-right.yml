- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} logs pipeline -c {{ loud }} | grep ERROR > /opt/exercise-logs/order.txt
