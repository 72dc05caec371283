version: 1
title: Let one application find another
domain: networking
minutes: 4
namespace: warehouse
vary:
  port: [80, 3000, 9090]
hints:
  - A Service's name is a name in DNS, and need not be that of its Deployment.
  - A Service has two ports, the one that it is called on and the one that it sends to.
explanation: Pods come and go with new addresses. The Service's name and address stay.
