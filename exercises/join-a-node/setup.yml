- hosts: "{{ worker }}"
  tasks:
    - shell: |
        kubeadm reset --force
        echo KUBELET_EXTRA_ARGS=--node-ip={{ worker_ip }} >> /etc/default/kubelet

- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl get node {{ worker_node }} -o jsonpath='{.metadata.uid}' > {{ stash }}/node
        # The control plane would take most of a minute to notice by itself.
        kubectl patch node {{ worker_node }} --subresource status -p '{"status": {"conditions": [{"type": "Ready",
            "status": "Unknown", "reason": "NodeStatusUnknown", "message": "Kubelet stopped posting node status."}]}}'
