- hosts: "{{ control_plane }}"
  tasks:
    - name: / reaches front
      check:
        run: |
          curl -s --max-time 2 -H "Host: {{ host }}" "$(service_ip traefik-system traefik)/index.html" || echo no answer
        expect: "front"
    - name: /cart reaches cart
      check:
        run: |
          curl -s --max-time 2 -H "Host: {{ host }}" "$(service_ip traefik-system traefik)/cart/index.html" || echo no answer
        expect: "cart"
        weight: 2
    - name: Other hosts reach neither
      check:
        run: |
          {
              curl -s --max-time 2 -H "Host: other.lab.test" "$(service_ip traefik-system traefik)/" || echo no answer
          } | grep -x -e front -e cart || true
        expect: ""
        expected: "neither"
        weight: 0
