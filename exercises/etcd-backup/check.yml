- hosts: "{{ control_plane }}"
  tasks:
    - name: The file is a snapshot of the cluster as it is
      check:
        run: |
          file=/opt/exercise-backup/{{ file }}; ls $file > /dev/null
          [ "$(od -An -tx1 -j 16 -N 4 $file 2> /dev/null | tr -d ' ')" = edda0ced ] || { echo something else; exit; }
          uid=$(kubectl get namespace {{ namespace }} -o jsonpath='{.metadata.uid}')
          if grep -qa "$uid" $file; then echo a fresh snapshot; else echo an older snapshot; fi
        expect: "a fresh snapshot"
        weight: 3
    - name: Only its owner can read it
      check:
        run: |
          stat -c %a /opt/exercise-backup/{{ file }}
        matches: "[4-7]00"
        expected: "a mode such as 600"
