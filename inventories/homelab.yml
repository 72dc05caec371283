# A homelab: addresses for LoadBalancer Services, an ingress controller, storage, and an application from a chart.
# Replace the addresses and the login. docs/guides/homelab.md goes through it.
cluster:
  name: homelab
ssh:
  user: ubuntu
  key: ~/.ssh/id_ed25519
control_planes:
  cp1: 192.168.56.10
workers:
  w1: 192.168.56.11
addons: [metallb, ingress, local-path]
charts:
  - name: hello
    chart: charts/hello    # A folder beside this file.
    namespace: hello
    values:
      greeting: Hello from the homelab
      storage: 10Mi
