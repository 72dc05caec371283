- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} create ingress one --class traefik --rule '{{ host }}/*=front:80'
        kubectl -n {{ namespace }} create ingress two --class traefik --rule '{{ host }}/cart*=cart:80'
