version: 1
title: Give a name the addresses of all its pods
domain: networking
namespace: cluster-db
vary:
  replicas: [2, 3]
hints:
  - An ordinary Service's name leads to one address, which is the Service's own.
  - A Service can do without an address of its own. See `kubectl explain service.spec.clusterIP`.
explanation: Such a Service is called headless. Programs whose copies have to find each other use one.
