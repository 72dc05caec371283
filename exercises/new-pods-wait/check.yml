- hosts: "{{ control_plane }}"
  tasks:
    - name: Both pods of web are ready
      check:
        run: |
          kubectl -n {{ namespace }} get deployment web -o jsonpath='{.status.readyReplicas}'
        expect: "2"
    - name: Every part of the control plane answers
      check:
        run: |
          answering=$(for port in 10257 10259; do http --insecure https://127.0.0.1:$port/healthz; done | grep -c 200) || true
          if [ "$answering" = 2 ]; then echo all do; else echo not all do; fi
        expect: "all do"
        weight: 2
