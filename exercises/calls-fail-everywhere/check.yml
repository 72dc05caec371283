- hosts: "{{ control_plane }}"
  tasks:
    - name: client fetches http://web
      check:
        run: |
          in_pod {{ namespace }} app=client 'timeout 2 wget -qO- http://web 2> /dev/null || echo no answer'
        expect: "web"
    - name: It is repaired for everybody
      check:
        run: |
          in_pod {{ namespace }} app=client '
              domain=$(sed -n "s/^search [^ ]* \([^ ]*\).*/\1/p" /etc/resolv.conf)
              if timeout 2 nslookup -type=a kubernetes.default.$domain > /dev/null 2>&1; then echo yes; else echo no; fi'
        expect: "yes"
