version: 1
title: Give an application its settings
domain: workloads
minutes: 7
namespace: mailer
vary:
  mode: [quiet, verbose, dry-run]
hints:
  - "`kubectl create configmap` and `kubectl create secret generic` both take `--from-literal`."
  - A variable comes from `valueFrom`. A file comes from a volume of the pod, which the container mounts.
explanation: Each key of a mounted Secret is a file. Unlike a variable, it follows later changes of the Secret.
