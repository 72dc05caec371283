- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} create ingress market --class traefik --rule '/cart*=cart:80' --rule '/*=front:80'
