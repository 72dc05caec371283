version: 1
title: No new pod starts
domain: troubleshooting
minutes: 8
needs: {one_control_plane: true}
namespace: launch
alone: true
keep: [/etc/kubernetes/manifests/kube-scheduler.yaml]
vary:
  fault:
    - {right: "- kube-scheduler", wrong: "- kube-schedular"}
    - {right: "--kubeconfig=/etc/kubernetes/scheduler.conf", wrong: "--kubeconfig=/etc/kubernetes/scheduler.config"}
    - {right: "--leader-elect=", wrong: "--leader-election="}
hints:
  - The pods have no node and no events. Which part of Kubernetes gives a pod its node?
  - Look at the pods in kube-system, with `describe` and `logs`.
  - That pod is made from a file in /etc/kubernetes/manifests on {{ control_plane }}.
explanation: >
  The scheduler could not start, because its static pod had `{{ fault.wrong }}`. The kubelet starts it anew as soon as
  the file changes.
