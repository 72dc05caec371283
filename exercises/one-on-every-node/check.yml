- hosts: "{{ control_plane }}"
  tasks:
    - name: New nodes would get a pod of that image
      check:
        run: |
          kubectl -n {{ namespace }} get daemonset agent -o jsonpath='{.spec.template.spec.containers[0].image}' 2> /dev/null | grep . ||
              echo they would not
        expect: "{{ image }}"
    - name: Every node has a ready one
      check:
        run: |
          nodes=$(kubectl get nodes -o name | wc -l)
          ready=$(kubectl -n {{ namespace }} get daemonsets --field-selector metadata.name=agent -o jsonpath='{.items[*].status.numberReady}')
          if [ "$ready" = "$nodes" ]; then echo all do; else echo "${ready:-0} of $nodes do"; fi
        expect: "all do"
        weight: 2
