- hosts: "{{ control_plane }}"
  tasks:
    - name: The pod of web is ready
      check:
        run: |
          kubectl -n {{ namespace }} get deployment web -o jsonpath='{.status.readyReplicas}'
        matches: "[1-9][0-9]*"
        expected: "1"
    - name: It takes its port from a ConfigMap
      check:
        run: |
          spec=$(kubectl -n {{ namespace }} get deployment web -o jsonpath='{..command} {..args} | {..env} {..envFrom}')
          case $spec in *PORT*'|'*configMap*) echo it does ;; *) echo it does not ;; esac
        expect: "it does"
        weight: 0
