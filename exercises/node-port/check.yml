- hosts: "{{ control_plane }}"
  tasks:
    - name: The Service has that port on the nodes
      check:
        run: |
          kubectl -n {{ namespace }} get service web -o jsonpath='{.spec.ports[*].nodePort}'
        matches: "(.* )?{{ port }}( .*)?"
        expected: "{{ port }}"
    - name: The page answers there
      check:
        run: |
          curl -s --max-time 2 {{ control_plane_ip }}:{{ port }} || echo no answer
        expect: "web"
        weight: 2
