- hosts: "{{ control_plane }}"
  tasks:
    - name: The node is Ready
      check:
        run: |
          kubectl get node {{ worker_node }} -o jsonpath='{.status.conditions[?(@.type=="Ready")].status}'
        expect: "True"
        weight: 2
    - name: The pod of web runs on that node
      check:
        run: |
          kubectl -n {{ namespace }} get pods -l app=web --field-selector status.phase=Running -o jsonpath='{.items[*].spec.nodeName}'
        matches: "(.* )?{{ worker_node }}( .*)?"
        expected: "{{ worker_node }}"
