# A lab on machines of your own. Each needs Linux with systemd, an SSH server, and a user who may use sudo.
# Replace the addresses and the login. `provision plan` then shows what `provision up` would do.
cluster:
  name: lab
  # kubernetes: "1.36"
  # cni: calico   # the pod network
ssh:
  user: ubuntu
  # key: ~/.ssh/id_ed25519   # without it, your agent and your usual keys are tried
  # jump: me@gateway         # a host to go through
control_planes:   # they run Kubernetes itself
  cp1: 192.0.2.10
workers:          # they run your pods
  w1: 192.0.2.11
  w2:
    address: 192.0.2.12
    # labels: {disk: ssd}
    # taints: [dedicated=databases:NoSchedule]
