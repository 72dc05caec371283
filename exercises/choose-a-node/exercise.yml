version: 1
title: Keep an application on certain nodes
domain: workloads
needs: {workers: 1}
namespace: render
vary:
  disk: [ssd, nvme]
hints:
  - "`kubectl label` works on nodes too."
  - A pod asks for a node's label with `nodeSelector`, or with a required node affinity.
explanation: With a label, the pods may use any node that gets such a disk later. A node's name would tie them to one.
