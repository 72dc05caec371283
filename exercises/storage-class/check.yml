- hosts: "{{ control_plane }}"
  tasks:
    - name: It has that provisioner
      check:
        run: |
          kubectl get storageclass {{ name }} -o jsonpath='{.provisioner}'
        expect: "kubernetes.io/no-provisioner"
    - name: Claims wait for a pod
      check:
        run: |
          kubectl get storageclass {{ name }} -o jsonpath='{.volumeBindingMode}'
        expect: "WaitForFirstConsumer"
        expected: "a mode that waits"
    - name: The data is kept
      check:
        run: |
          kubectl get storageclass {{ name }} -o jsonpath='{.reclaimPolicy}'
        expect: "Retain"
        expected: "a policy that keeps it"
    - name: It is not the default
      check:
        run: |
          kubectl get storageclass {{ name }} --ignore-not-found | grep -o '(default)' || true
        expect: ""
        expected: "not the default"
        weight: 0
