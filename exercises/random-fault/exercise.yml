version: 1
title: Something is wrong with the cluster
domain: troubleshooting
minutes: 15
needs: {workers: 1}
alone: true
vary:
  fault:
    - {code: kubelet-flag-removed, look: "the kubelet's log"}
    - {code: ip-forward-off, look: "whether a pod there reaches a pod on another node, and at the kernel's settings"}
    - {code: port-held-by-other-process, look: "the kubelet's log"}
    - {code: kubelet-client-cert-lost, look: "the kubelet's log"}
    - {code: kubelet-cannot-reach-api, look: "whether it can reach the API server, and at its firewall"}
    - {code: service-not-enabled, look: "the services that systemd runs"}
    - {code: kubelet-misconfigured, look: "the kubelet's log"}
hints:
  - Work upwards. Are all nodes Ready? Do all pods in kube-system run? Does traffic pass between pods on different nodes?
  - The trouble is on {{ worker }}.
  - There, look at {{ fault.look }}.
explanation: The fault was {{ fault.code }}, on {{ worker }}. `provision explain {{ fault.code }}` says more.
