replicas: 1
page: Under construction
image: registry.k8s.io/e2e-test-images/busybox:1.36.1-1
