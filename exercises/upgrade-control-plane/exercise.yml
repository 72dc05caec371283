version: 1
title: Upgrade the control plane
domain: architecture
minutes: 15
needs: {one_control_plane: true, apt: true, upgrade: true}
alone: true
needs_rollback: true
hints:
  - Each minor version has a package repository of its own. See /etc/apt/sources.list.d.
  - The packages are held, so that no ordinary update moves them. See `apt-mark`.
  - "The order is: the kubeadm package, `kubeadm upgrade apply`, drain, the kubelet and kubectl packages, uncordon."
explanation: kubeadm upgrades the static pods. The kubelet is a package of the node's, and follows afterwards.
