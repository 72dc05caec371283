- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} create serviceaccount deployer
        kubectl -n {{ namespace }} create rolebinding deployer --clusterrole admin --serviceaccount {{ namespace }}:deployer
