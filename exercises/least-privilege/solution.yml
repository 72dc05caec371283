- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} create serviceaccount deployer
        kubectl -n {{ namespace }} create role deployer --verb create,list,update --resource {{ resource }}
        kubectl -n {{ namespace }} create rolebinding deployer --role deployer --serviceaccount {{ namespace }}:deployer
