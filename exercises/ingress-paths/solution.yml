- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} create ingress market --class traefik \
            --rule '{{ host }}/cart*=cart:80' --rule '{{ host }}/*=front:80'
