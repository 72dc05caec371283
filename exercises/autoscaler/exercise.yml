version: 1
title: Scale an application by its load
domain: workloads
namespace: tickets
vary:
  most: [4, 5, 6]
  percent: [50, 60, 70]
hints:
  - The object is a HorizontalPodAutoscaler. `kubectl autoscale` makes one.
  - The percentage is of the CPU that a pod requests. See `kubectl set resources`.
explanation: An autoscaler compares use with the request, so without a request it does nothing. It needs metrics-server to act.
