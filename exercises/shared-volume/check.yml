- hosts: "{{ control_plane }}"
  tasks:
    - name: The log of reader shows the program's lines
      check:
        run: |
          pod=$(kubectl -n {{ namespace }} get pods -l app=app --sort-by .metadata.creationTimestamp -o name | tail -n 1)
          kubectl -n {{ namespace }} logs "$pod" -c reader --since 10s 2> /dev/null | grep -q "heartbeat of ${pod#pod/}" && echo it does || echo it does not
        expect: "it does"
