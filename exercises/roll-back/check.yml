- hosts: "{{ control_plane }}"
  tasks:
    - name: The page says that release
      check:
        run: |
          curl -s --max-time 2 "$(service_ip {{ namespace }} web)" || echo no answer
        expect: "release {{ wanted }}"
        weight: 2
    - name: The rollout has finished, with both pods
      check:
        run: |
          kubectl -n {{ namespace }} get deployment web \
              -o jsonpath='{.status.replicas} pods, {.status.updatedReplicas} new, {.status.readyReplicas} ready'
        expect: "2 pods, 2 new, 2 ready"
