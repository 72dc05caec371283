- hosts: "{{ control_plane }}"
  tasks:
    - name: The file has that order's number
      check:
        run: |
          logs=$(kubectl -n {{ namespace }} logs pipeline --all-containers)
          given=$(grep -o '[0-9][0-9]*' /opt/exercise-logs/order.txt)
          if [ "$given" = "$(echo "$logs" | sed -n 's/^ERROR order=//p')" ]; then echo the right number; else echo $given; fi
        expect: "the right number"
