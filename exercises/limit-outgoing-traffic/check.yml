- hosts: "{{ control_plane }}"
  tasks:
    - name: job cannot reach payroll
      check:
        run: |
          kubectl -n {{ namespace }} get networkpolicies -o jsonpath='{..policyTypes}' | grep -q Egress ||
              { echo nothing limits outgoing traffic; exit; }
          in_pod {{ namespace }} app=job 'timeout 2 wget -qO- http://payroll 2> /dev/null || echo no answer'
        expect: "no answer"
    - name: job reaches queue by name
      check:
        run: |
          in_pod {{ namespace }} app=job 'timeout 2 wget -qO- http://queue 2> /dev/null || echo no answer'
        expect: "queue"
        weight: 0
    - name: queue still reaches payroll
      check:
        run: |
          in_pod {{ namespace }} app=queue 'timeout 2 wget -qO- http://payroll 2> /dev/null || echo no answer'
        expect: "payroll"
        weight: 0
