- hosts: "{{ control_plane }}"
  tasks:
    - name: The node is Ready
      check:
        run: |
          kubectl get node {{ worker_node }} -o jsonpath='{.status.conditions[?(@.type=="Ready")].status}'
        expect: "True"
        weight: 2
    - name: The pod of web runs there, and kubectl reaches it
      check:
        run: |
          pod=$(kubectl -n {{ namespace }} get pods -l app=web --field-selector status.phase=Running,spec.nodeName={{ worker_node }} -o name)
          [ -n "$pod" ] || { echo it does not run there; exit; }
          kubectl -n {{ namespace }} exec "$(echo "$pod" | tail -n 1)" -- echo it does 2> /dev/null || echo kubectl exec fails
        expect: "it does"
