- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} apply -f - <<END
        apiVersion: gateway.networking.k8s.io/v1
        kind: HTTPRoute
        metadata: {name: news}
        spec:
          parentRefs: [{name: traefik, namespace: traefik-system}]
          hostnames: [news.lab.test]
          rules:
            - matches: [{headers: [{name: channel, value: "{{ channel }}"}]}]
              backendRefs: [{name: next, port: 80}]
            - backendRefs: [{name: stable, port: 80}]
        END
