- hosts: "{{ control_plane }}"
  tasks:
    - name: guest cannot reach db
      check:
        run: |
          in_pod {{ namespace }} app=guest 'timeout 2 wget -qO- http://db 2> /dev/null || echo no answer'
        expect: "no answer"
    - name: "{{ caller }} reaches db"
      check:
        run: |
          in_pod {{ namespace }} app={{ caller }} 'timeout 2 wget -qO- http://db 2> /dev/null || echo no answer'
        expect: "db"
        weight: 0
    - name: guest reaches {{ caller }}
      check:
        run: |
          in_pod {{ namespace }} app=guest 'timeout 2 wget -qO- http://{{ caller }} 2> /dev/null || echo no answer'
        expect: "caller"
        expected: "its page"
        weight: 0
