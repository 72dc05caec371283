- hosts: "{{ control_plane }}"
  tasks:
    - name: The Service serves the page
      check:
        run: |
          curl -s --max-time 2 "$(service_ip {{ namespace }} web)" || echo no answer
        expect: "web"
    - name: Both pods of web are ready
      check:
        run: |
          kubectl -n {{ namespace }} get deployment web -o jsonpath='{.status.readyReplicas}'
        expect: "2"
        weight: 0
