greeting: Hello
image: registry.k8s.io/e2e-test-images/busybox:1.36.1-1
ingressHost: hello.lab.test
routeHost: route.lab.test
storage: ""    # The size of a volume that keeps the page /starts.txt. With none, each new pod starts that page afresh.
