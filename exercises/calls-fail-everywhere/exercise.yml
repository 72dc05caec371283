version: 1
title: No pod can call a Service
domain: troubleshooting
minutes: 7
namespace: lookup
alone: true
vary:
  fault: [selector, replicas, port]
hints:
  - The Service `web` answers on its address, so the trouble is with names. A pod's /etc/resolv.conf says whom it asks.
  - That address is the Service kube-dns in kube-system. Follow it to its pods, as with any Service.
explanation: >
  Pods ask the Service kube-dns, which leads to the pods of CoreDNS.
  {{ {'selector': 'Its selector matched no pod.', 'replicas': 'CoreDNS was scaled to no pods.',
  'port': 'It sent questions to a port that CoreDNS does not open.'}[fault] }}
