- hosts: "{{ control_plane }}"
  tasks:
    - name: It asks for a backup every day
      check:
        run: |
          kubectl -n {{ namespace }} get backupplans.exercise.example.com nightly -o jsonpath='{.spec.cadence}'
        expect: "Daily"
        expected: "every day"
    - name: It keeps that many copies
      check:
        run: |
          kubectl -n {{ namespace }} get backupplans.exercise.example.com nightly -o jsonpath='{.spec.retain}'
        expect: "{{ copies }}"
