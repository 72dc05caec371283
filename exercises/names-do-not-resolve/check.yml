- hosts: "{{ control_plane }}"
  tasks:
    - name: client fetches http://web
      check:
        run: |
          kubectl -n {{ namespace }} exec deployment/client -- sh -c 'timeout 2 wget -qO- http://web 2> /dev/null || echo no answer'
        expect: "web"
    - name: Names in other namespaces resolve too
      check:
        run: |
          kubectl -n {{ namespace }} exec deployment/client -- sh -c '
              domain=$(sed -n "s/^search [^ ]* \([^ ]*\).*/\1/p" /etc/resolv.conf)
              if timeout 2 nslookup -type=a kubernetes.default.$domain > /dev/null 2>&1; then echo yes; else echo no; fi'
        expect: "yes"
