- hosts: "{{ control_plane }}"
  tasks:
    - name: All pods of web are ready
      check:
        run: |
          kubectl -n {{ namespace }} get deployment web -o jsonpath='{.status.readyReplicas}'
        expect: "{{ replicas }}"
    - name: The cause is repaired
      check:
        run: |
          answering=$(for port in 10257 10259; do http --insecure https://127.0.0.1:$port/healthz; done | grep -c 200) || true
          if [ "$answering" = 2 ]; then echo it is; else echo it is not; fi
        expect: "it is"
        weight: 2
