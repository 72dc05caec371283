- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} create serviceaccount watcher
        kubectl -n {{ namespace }} apply -f - <<END
        apiVersion: rbac.authorization.k8s.io/v1
        kind: Role
        metadata: {name: watcher}
        rules: [{apiGroups: [""], resources: ["{{ fault.resource }}"], verbs: [get, "{{ fault.verb }}"]}]
        END
        kubectl -n {{ namespace }} create rolebinding watcher --role watcher --serviceaccount {{ namespace }}:{{ fault.account }}
