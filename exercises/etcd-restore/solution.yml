- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        cp /opt/exercise-restore/snapshot.db /var/lib/etcd/
        peer=https://{{ control_plane_ip }}:2380
        etcd="kubectl -n kube-system exec etcd-{{ control_plane_node }} --"
        $etcd etcdutl version && program=etcdutl || program=etcdctl
        $etcd $program snapshot restore /var/lib/etcd/snapshot.db \
            --data-dir /var/lib/etcd/restored --name {{ control_plane_node }} \
            --initial-cluster {{ control_plane_node }}=$peer --initial-advertise-peer-urls $peer \
            --bump-revision 1000000000 --mark-compacted
        mv /var/lib/etcd/restored /var/lib/etcd-restored
        sed -i 's|path: /var/lib/etcd$|path: /var/lib/etcd-restored|' /etc/kubernetes/manifests/etcd.yaml
