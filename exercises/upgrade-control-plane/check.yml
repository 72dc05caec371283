- hosts: "{{ control_plane }}"
  tasks:
    - name: The API server has the new version
      check:
        run: |
          kubectl get --raw /version | sed -n 's/.*"gitVersion": *"v\([^"]*\)".*/\1/p'
        matches: '{{ next_kubernetes }}\..*'
        expected: "{{ next_kubernetes }}"
        weight: 2
    - name: The scheduler and the controller manager have it
      check:
        run: |
          kubectl -n kube-system get pods -l 'component in (kube-scheduler, kube-controller-manager)' \
              -o jsonpath='{range .items[*]}{.spec.containers[0].image}{"\n"}{end}' | sed 's/.*:v//' | sort -u
        matches: '{{ next_kubernetes }}\.\S*'
        expected: "{{ next_kubernetes }}"
    - name: The node's kubelet has it
      check:
        run: |
          kubectl get node {{ control_plane_node }} -o jsonpath='{.status.nodeInfo.kubeletVersion}'
        matches: 'v{{ next_kubernetes }}\..*'
        expected: "{{ next_kubernetes }}"
        weight: 2
    - name: The node is not cordoned
      check:
        run: |
          kubectl get node {{ control_plane_node }} -o jsonpath='{.spec.unschedulable}' | sed s/true/cordoned/
        expect: ""
        expected: "not cordoned"
        weight: 0
