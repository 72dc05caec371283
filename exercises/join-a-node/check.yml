- hosts: "{{ control_plane }}"
  tasks:
    - name: The node is Ready
      check:
        run: |
          kubectl get node {{ worker_node }} -o jsonpath='{.status.conditions[?(@.type=="Ready")].status}'
        expect: "True"
        weight: 2
