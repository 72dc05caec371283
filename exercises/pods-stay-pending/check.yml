- hosts: "{{ control_plane }}"
  tasks:
    - name: Both pods of web are ready
      check:
        run: |
          kubectl -n {{ namespace }} get deployment web -o jsonpath='{.status.readyReplicas}'
        expect: "2"
