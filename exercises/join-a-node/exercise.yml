version: 1
title: Join a node to the cluster
domain: architecture
minutes: 6
needs: {workers: 1, apt: true}
keep: [/etc/default/kubelet]
alone: true
needs_rollback: true
hints:
  - A node needs a token to be let in, and tokens expire. See `kubeadm token --help` on {{ control_plane }}.
  - One option of `kubeadm token create` prints the whole command for the node.
explanation: The token lets the node in, and the hash lets the node know that it has found the right cluster.
