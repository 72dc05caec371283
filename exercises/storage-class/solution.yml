- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl apply -f - <<END
        apiVersion: storage.k8s.io/v1
        kind: StorageClass
        metadata: {name: "{{ name }}"}
        provisioner: kubernetes.io/no-provisioner
        volumeBindingMode: WaitForFirstConsumer
        reclaimPolicy: Retain
        END
