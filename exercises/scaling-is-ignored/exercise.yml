version: 1
title: Scaling has no effect
domain: troubleshooting
minutes: 8
needs: {one_control_plane: true}
namespace: growth
alone: true
keep: [/etc/kubernetes/manifests/kube-controller-manager.yaml]
vary:
  fault:
    - {right: "mountPath: /etc/kubernetes/pki", wrong: "mountPath: /etc/kubernetes/certs"}
    - {right: "--root-ca-file=", wrong: "--root-cert-file="}
    - {right: "- kube-controller-manager", wrong: "- kube-controler-manager"}
  replicas: [3, 4]
hints:
  - The Deployment has the new number, and its ReplicaSet has not. What passes it on?
  - Look at the pods in kube-system, with `describe` and `logs`.
  - That pod is made from a file in /etc/kubernetes/manifests on {{ control_plane }}.
explanation: >
  The controller manager makes the pods that a Deployment asks for. It could not start, because its static pod had
  `{{ fault.wrong }}`.
