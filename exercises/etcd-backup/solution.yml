- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n kube-system exec etcd-{{ control_plane_node }} -- etcdctl --cacert /etc/kubernetes/pki/etcd/ca.crt \
            --cert /etc/kubernetes/pki/etcd/server.crt --key /etc/kubernetes/pki/etcd/server.key \
            snapshot save /var/lib/etcd/snapshot.db
        mv /var/lib/etcd/snapshot.db /opt/exercise-backup/{{ file }}
        chmod 600 /opt/exercise-backup/{{ file }}
