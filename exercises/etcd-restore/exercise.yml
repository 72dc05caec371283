version: 1
title: Restore etcd from a snapshot
domain: architecture
minutes: 12
needs: {one_control_plane: true}
namespace: vault
keep: [/opt/exercise-restore, /var/lib/etcd-restored, /etc/kubernetes/manifests/etcd.yaml]
alone: true
needs_rollback: true
hints:
  - "Its command `snapshot restore` makes a new data folder from a snapshot. It does not touch the running etcd."
  - The pod sees only what it mounts from the host, such as /var/lib/etcd.
  - Point the hostPath of the volume etcd-data, in /etc/kubernetes/manifests/etcd.yaml, at the new folder.
explanation: >
  A restore makes a new data folder, and etcd is then started on that. The two last options make every program that
  watches the cluster read it afresh. kubectl gets no answer for up to a minute.
