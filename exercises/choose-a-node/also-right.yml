- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl label node {{ worker_node }} exercise/disk={{ disk }}
        kubectl -n {{ namespace }} patch deployment web -p '{"spec": {"template": {"spec": {"affinity": {"nodeAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": [
                {"key": "exercise/disk", "operator": "In", "values": ["{{ disk }}"]}]}]}}}}}}}'
