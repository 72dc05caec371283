version: 1
title: Keep an application from calling out
domain: networking
minutes: 8
needs: {network_policies: true}
namespace: batch
hints:
  - A policy of the type Egress limits what the pods that it selects may call.
  - Before `job` calls http://queue, it has to look that name up. DNS is on port 53, over UDP and TCP.
explanation: A policy sees pods and their ports, not Services. And DNS is outgoing traffic like any other.
