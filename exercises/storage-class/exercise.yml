version: 1
title: Describe a class of storage
domain: storage
minutes: 4
vary:
  name: [exercise-slow, exercise-local]
hints:
  - "`kubectl explain storageclass` lists its keys. They stand at the top, not under a `spec`."
  - "The provisioner for volumes that are made by hand is `kubernetes.io/no-provisioner`."
explanation: A volume on one node's disk should bind only once the scheduler has seen all that the pod needs.
