- hosts: "{{ control_plane }}"
  tasks:
    - name: The pod has MODE from the ConfigMap
      check:
        run: |
          kubectl -n {{ namespace }} get deployment web -o jsonpath='{..configMapKeyRef.name} {..configMapRef.name}' | grep -qw settings ||
              { echo nothing from that ConfigMap; exit; }
          in_pod {{ namespace }} app=web 'echo $MODE'
        expect: "{{ mode }}"
    - name: The pod has the file from the Secret
      check:
        run: |
          kubectl -n {{ namespace }} get deployment web -o jsonpath='{..secret.secretName} {..secret.name}' | grep -qw login ||
              { echo nothing from that Secret; exit; }
          in_pod {{ namespace }} app=web 'cat /etc/login/token 2> /dev/null || true'
        expect: "practice-only"
