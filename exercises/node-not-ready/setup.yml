- hosts: "{{ worker }}"
  tasks:
    - shell: |
        sed -i 's|{{ fault.right }}|{{ fault.wrong }}|' {{ fault.file }}
        systemctl restart kubelet

- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        # The control plane would take most of a minute to notice by itself.
        kubectl patch node {{ worker_node }} --subresource status -p '{"status": {"conditions": [{"type": "Ready",
            "status": "Unknown", "reason": "NodeStatusUnknown", "message": "Kubelet stopped posting node status."}]}}'
        kubectl -n {{ namespace }} apply -f - <<END
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec:
          replicas: 1
          selector: {matchLabels: {app: web}}
          template:
            metadata: {labels: {app: web}}
            spec:
              terminationGracePeriodSeconds: 1
              nodeName: {{ worker_node }}
              containers: [{name: web, image: "{{ image }}", command: [httpd, -f, -p, "8080"]}]
        END
