- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} set image deployment web '*={{ image }}'
        kubectl -n {{ namespace }} set env deployment web RELEASE={{ wanted }}
