- hosts: "{{ control_plane }}"
  tasks:
    - name: It scales between those numbers
      check:
        run: |
          kubectl -n {{ namespace }} get hpa \
              -o jsonpath='{range .items[?(@.spec.scaleTargetRef.name=="web")]}{.spec.minReplicas} to {.spec.maxReplicas}{end}'
        expect: "2 to {{ most }}"
    - name: It aims at that use of CPU
      check:
        run: |
          kubectl -n {{ namespace }} get hpa -o jsonpath='{.items[?(@.spec.scaleTargetRef.name=="web")].spec.metrics[?(@.resource.name=="cpu")]..averageUtilization}'
        expect: "{{ percent }}"
    - name: The container requests CPU
      check:
        run: |
          kubectl -n {{ namespace }} get deployment web -o jsonpath='{..requests.cpu}'
        expect: "10m"
