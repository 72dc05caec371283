- hosts: "{{ control_plane }}"
  tasks:
    - name: The release asks for that many pods
      check:
        run: |
          helm -n {{ namespace }} get manifest site | sed -n 's/^ *replicas: //p'
        expect: "{{ replicas }}"
        weight: 2
    - name: That many are ready
      check:
        run: |
          kubectl -n {{ namespace }} get deployment site -o jsonpath='{.status.readyReplicas}'
        expect: "{{ replicas }}"
    - name: The page says the same
      check:
        run: |
          kubectl -n {{ namespace }} get deployment site -o jsonpath='{.spec.template.spec.containers[0].env[0].value}'
        expect: "{{ slogan }}"
        weight: 0
