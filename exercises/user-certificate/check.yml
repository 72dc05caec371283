- hosts: "{{ control_plane }}"
  tasks:
    - name: The cluster takes the certificate as that user's
      check:
        run: |
          cd /opt/exercise-user; [ -s user.crt ] || { echo no certificate; exit; }
          server=$(kubectl config view -o jsonpath='{.clusters[0].cluster.server}')
          # A refusal names whom it refuses.
          curl -sk --max-time 5 --cert user.crt --key user.key "$server/api/v1/nodes" |
              sed -n 's/.*User \\"\([^\\]*\).*/\1/p' | grep . || echo it is not taken
        expect: "{{ user }}"
        weight: 2
    - name: The user may list the pods
      check:
        run: |
          kubectl -n {{ namespace }} auth can-i list pods --as {{ user }} || true
        expect: "yes"
    - name: The user may not list pods elsewhere
      check:
        run: |
          kubectl -n kube-system auth can-i list pods --as {{ user }} || true
        expect: "no"
        weight: 0
