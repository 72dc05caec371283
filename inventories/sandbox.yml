# One control plane and two workers, as containers on this computer. Needs Linux and root.
cluster:
  name: demo
  cni: bridge       # the one network that has no image to download
machines: sandbox
control_planes:
  cp1:
workers:
  w1:
  w2:
