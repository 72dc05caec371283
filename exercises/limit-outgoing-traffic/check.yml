- hosts: "{{ control_plane }}"
  tasks:
    - name: job cannot reach payroll
      check:
        run: |
          kubectl -n {{ namespace }} exec deployment/job -- sh -c 'timeout 2 wget -qO- http://payroll 2> /dev/null || echo no answer'
        expect: "no answer"
    - name: job reaches queue by name
      check:
        run: |
          kubectl -n {{ namespace }} exec deployment/job -- sh -c 'timeout 2 wget -qO- http://queue 2> /dev/null || echo no answer'
        expect: "queue"
        weight: 0
    - name: queue still reaches payroll
      check:
        run: |
          kubectl -n {{ namespace }} exec deployment/queue -- sh -c 'timeout 2 wget -qO- http://payroll 2> /dev/null || echo no answer'
        expect: "payroll"
        weight: 0
