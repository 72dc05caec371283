version: 1
title: Take back a bad release
domain: workloads
namespace: release
vary:
  wanted: [1, 2]
hints:
  - A Deployment remembers its earlier templates. See `kubectl rollout history`, also with `--revision`.
  - "`kubectl rollout undo` goes back by one, unless you name a revision."
explanation: Each revision is a ReplicaSet that was scaled to no pods. Going back scales it up again.
