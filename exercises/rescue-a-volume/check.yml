- hosts: "{{ control_plane }}"
  tasks:
    - name: The claim is bound to the old volume
      check:
        run: |
          kubectl -n {{ namespace }} get pvc notes -o jsonpath='{.status.phase} {.spec.volumeName}'
        expect: "Bound exercise-notes"
    - name: The Service serves the old page
      check:
        run: |
          curl -s --max-time 2 "$(service_ip {{ namespace }} web)" || echo no answer
        expect: "{{ note }}"
        expected: "the old page"
        weight: 2
