# Looks at the end state. A check's name and what it prints are shown, so neither may tell the cause.
- hosts: "{{ control_plane }}"
  tasks:
    - name: The Deployment has that many ready pods
      check:
        run: kubectl -n {{ namespace }} get deployment web -o jsonpath='{.status.readyReplicas}'
        expect: "{{ replicas }}"
        weight: 1
