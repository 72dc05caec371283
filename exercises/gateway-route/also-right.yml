- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} apply -f - <<END
        apiVersion: gateway.networking.k8s.io/v1
        kind: Gateway
        metadata: {name: own}
        spec: {gatewayClassName: traefik, listeners: [{name: http, protocol: HTTP, port: 80}]}
        ---
        apiVersion: gateway.networking.k8s.io/v1
        kind: HTTPRoute
        metadata: {name: news}
        spec:
          parentRefs: [{name: own}]
          hostnames: [news.lab.test]
          rules:
            - matches: [{headers: [{name: channel, value: "{{ channel }}"}]}]
              backendRefs: [{name: next, port: 80}]
            - backendRefs: [{name: stable, port: 80}]
        END
