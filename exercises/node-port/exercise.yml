version: 1
title: Open an application on the nodes
domain: networking
minutes: 4
namespace: kiosk
vary:
  port: [30061, 30062, 30063]
hints:
  - A Service of the type NodePort is opened on every node.
  - "`kubectl expose` cannot choose the node's port. `kubectl create service nodeport` can, and so can a manifest."
explanation: A request to that port of any node goes to the Service, and from there to the port of one of its pods.
