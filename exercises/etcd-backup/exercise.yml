version: 1
title: Back up etcd
domain: architecture
minutes: 6
needs: {one_control_plane: true}
namespace: archive
keep: [/opt/exercise-backup]
vary:
  file: [nightly.db, before-upgrade.db, etcd.snapshot]
hints:
  - etcdctl needs etcd's CA, and a certificate and key. `kubectl -n kube-system describe pod` shows the files that etcd uses.
  - A file that etcdctl writes inside the pod reaches the host only in a folder that the pod mounts from there.
explanation: A snapshot holds every object of the cluster, Secrets too, so it is as secret as the admin's kubeconfig.
