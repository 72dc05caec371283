- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} apply -f - <<END
        apiVersion: networking.k8s.io/v1
        kind: NetworkPolicy
        metadata: {name: closed}
        spec: {podSelector: {matchLabels: {app: db}}, policyTypes: [Ingress]}
        ---
        apiVersion: networking.k8s.io/v1
        kind: NetworkPolicy
        metadata: {name: open}
        spec:
          podSelector: {}
          ingress: [{from: [{podSelector: {matchExpressions: [{key: app, operator: In, values: ["{{ caller }}"]}]}}]}]
        ---
        apiVersion: networking.k8s.io/v1
        kind: NetworkPolicy
        metadata: {name: caller}
        spec: {podSelector: {matchLabels: {app: "{{ caller }}"}}, ingress: [{}]}
        END
