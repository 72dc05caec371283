- hosts: "{{ control_plane }}"
  tasks:
    - name: The name resolves to the pods' addresses
      check:
        run: |
          pods=$(kubectl -n {{ namespace }} get pods -l app=db -o jsonpath='{range .items[*]}{.status.podIP}{"\n"}{end}' | sort)
          answer=$(in_pod {{ namespace }} app=client '
              timeout 2 nslookup -type=a db.$(sed -n "s/^search \([^ ]*\).*/\1/p" /etc/resolv.conf) 2> /dev/null || true')
          found=$(echo "$answer" | sed -n '/^Name:/,$ s/^Address[^:]*: *//p' | sort)
          if [ -n "$found" ] && [ "$found" = "$pods" ]; then echo those of the pods; else echo ${found:-no address}; fi
        expect: "those of the pods"
