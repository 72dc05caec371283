version: 1
title: Run an agent on every node
domain: workloads
minutes: 6
namespace: agents
hints:
  - A DaemonSet keeps one pod on each node. Its manifest is a Deployment's, less `replicas` and `strategy`.
  - If a node gets no pod, look at its taints.
explanation: A toleration with no key tolerates every taint, which suits an agent that has to be everywhere.
