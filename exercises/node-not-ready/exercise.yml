version: 1
title: A node is NotReady
domain: troubleshooting
minutes: 8
needs: {workers: 1}
namespace: outpost
alone: true
keep: [/var/lib/kubelet/config.yaml, /etc/kubernetes/kubelet.conf]
vary:
  fault:
    - {file: /var/lib/kubelet/config.yaml, right: /pki/ca.crt, wrong: /pki/ca.pem}
    - {file: /etc/kubernetes/kubelet.conf, right: "server: https://", wrong: "server: http://"}
    - {file: /var/lib/kubelet/config.yaml, right: "kind: KubeletConfiguration", wrong: "kind: KubeletSettings"}
hints:
  - "`kubectl describe node` says who has stopped reporting. That program runs on the node itself."
  - On {{ worker }}, try `systemctl status kubelet` and `sudo journalctl -u kubelet -n 30`.
  - The kubelet reads /var/lib/kubelet/config.yaml and /etc/kubernetes/kubelet.conf when it starts.
explanation: The kubelet's file {{ fault.file }} had `{{ fault.wrong }}`. The kubelet reads it only when it starts.
