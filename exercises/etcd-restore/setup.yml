- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        install -d /opt/exercise-restore
        kubectl -n {{ namespace }} create configmap ledger --from-literal balance=1250 -o jsonpath='{.metadata.uid}' > {{ stash }}/uid
        kubectl -n kube-system exec etcd-{{ control_plane_node }} -- etcdctl --cacert /etc/kubernetes/pki/etcd/ca.crt \
            --cert /etc/kubernetes/pki/etcd/server.crt --key /etc/kubernetes/pki/etcd/server.key \
            snapshot save /var/lib/etcd/snapshot.db
        mv /var/lib/etcd/snapshot.db /opt/exercise-restore
        kubectl -n {{ namespace }} delete configmap ledger
