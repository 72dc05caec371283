# Only the shape of a pod network's manifest: its agent connects nothing.
apiVersion: v1
kind: Namespace
metadata: {name: tinynet}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: tinynet-agent, namespace: tinynet}
spec:
  selector:
    matchLabels: {app: tinynet}
  template:
    metadata:
      labels: {app: tinynet}
    spec:
      hostNetwork: true
      containers:
        - name: agent
          image: registry.k8s.io/e2e-test-images/busybox:1.36.1-1
          command: [sleep, "86400"]
          env: [{name: POD_RANGE, value: 10.0.0.0/16}]
