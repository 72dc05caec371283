- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} apply -f - <<END
        apiVersion: networking.k8s.io/v1
        kind: NetworkPolicy
        metadata: {name: job}
        spec:
          podSelector: {matchLabels: {app: job}}
          policyTypes: [Egress]
          egress:
            - to: [{podSelector: {matchLabels: {app: queue}}}]
              ports: [{port: 8080}]
            - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
        END
