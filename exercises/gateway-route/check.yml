- hosts: "{{ control_plane }}"
  tasks:
    - name: A plain request reaches stable
      check:
        run: |
          curl -s --max-time 2 -H "Host: news.lab.test" "$(service_ip traefik-system traefik)/" || echo no answer
        expect: "stable"
    - name: One with the header reaches next
      check:
        run: |
          curl -s --max-time 2 -H "Host: news.lab.test" -H "channel: {{ channel }}" \
              "$(service_ip traefik-system traefik)/" || echo no answer
        expect: "next"
        weight: 2
    - name: Other hosts reach neither
      check:
        run: |
          curl -s --max-time 2 -H "Host: other.lab.test" "$(service_ip traefik-system traefik)/" | grep -x -e stable -e next || true
        expect: ""
        expected: "neither"
        weight: 0
