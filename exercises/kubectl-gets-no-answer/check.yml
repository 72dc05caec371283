- hosts: "{{ control_plane }}"
  tasks:
    - name: The same cluster answers
      check:
        run: |
          kubectl get --raw /readyz --request-timeout 3s > /dev/null 2>&1 || { echo no answer; exit; }
          ! kubectl auth can-i --quiet get secrets --as nobody || { echo it lets anybody do anything; exit; }
          now=$(kubectl get namespace kube-system -o jsonpath='{.metadata.uid}')
          if [ "$now" = "$(cat {{ stash }}/cluster)" ]; then echo it answers; else echo another cluster answers; fi
        expect: "it answers"
