apiVersion: v1
kind: Namespace
metadata: {name: greeter}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: greeter, namespace: greeter}
spec:
  selector:
    matchLabels: {app: greeter}
  template:
    metadata:
      labels: {app: greeter}
    spec:
      containers:
        - name: greeter
          image: registry.k8s.io/e2e-test-images/busybox:1.36.1-1
          command: [sh, -c, 'echo "$GREETING" > /tmp/index.html; exec httpd -f -p 8080 -h /tmp']
          env: [{name: GREETING, value: Hello}]
          ports: [{containerPort: 8080, hostPort: 8080}]
