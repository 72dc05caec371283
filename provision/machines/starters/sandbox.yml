# A lab of containers on this computer, which needs Linux and root. `provision up` makes them and builds the cluster.
machines: sandbox
cluster:
  name: lab
  cni: bridge   # the pod network; this one has no image to download
control_planes:   # they run Kubernetes itself
  cp1:
workers:          # they run your pods
  w1:
  w2:
    # labels: {disk: ssd}
    # taints: [dedicated=databases:NoSchedule]
