- hosts: "{{ control_plane }}"
  tasks:
    - name: The node has the label
      check:
        run: |
          kubectl get node {{ worker_node }} -o jsonpath='{.metadata.labels.exercise/disk}'
        expect: "{{ disk }}"
    - name: Both pods run where the label puts them
      check:
        run: |
          kubectl -n {{ namespace }} get deployment web \
              -o jsonpath='{..nodeSelector} {..nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution}' |
              grep -v NotIn | grep -q 'exercise/disk.*{{ disk }}' || { echo they do not insist on the label; exit; }
          kubectl -n {{ namespace }} get deployment web \
              -o jsonpath='{.status.replicas} pods, {.status.updatedReplicas} new, {.status.readyReplicas} ready'
        expect: "2 pods, 2 new, 2 ready"
        weight: 2
