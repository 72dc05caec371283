version: 1
title: One application's pods stay Pending
domain: troubleshooting
namespace: reports
vary:
  fault:
    - {cpu: "500", system: linux, scheduler: default-scheduler}
    - {cpu: 5m, system: Linux, scheduler: default-scheduler}
    - {cpu: 5m, system: linux, scheduler: default}
hints:
  - The end of `kubectl describe pod` has the scheduler's reasons. No event at all is a clue too.
  - Read the pod's template for all that decides where it runs, and for who decides.
explanation: >
  The pods asked for {{ fault.cpu }} of CPU, for a node with kubernetes.io/os={{ fault.system }}, and for the scheduler
  `{{ fault.scheduler }}`. They need a share such as 5m, `linux`, and `default-scheduler`.
