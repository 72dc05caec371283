- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl get namespace kube-system -o jsonpath='{.metadata.uid}' > {{ stash }}/cluster
        sed -i 's|{{ fault.right }}|{{ fault.wrong }}|' /etc/kubernetes/manifests/kube-apiserver.yaml
        while kubectl get --raw /readyz --request-timeout 3s; do sleep 0.5; done
