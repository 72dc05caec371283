- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} create serviceaccount deployer
        for verb in create list update get; do
            kubectl -n {{ namespace }} create role may-$verb --verb $verb --resource {{ resource }}
            kubectl -n {{ namespace }} create rolebinding may-$verb --role may-$verb --user system:serviceaccount:{{ namespace }}:deployer
        done
