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
            - backendRefs: [{name: next, port: 80}]
        END
