version: 1
title: Scale a Deployment
domain: workloads    # or troubleshooting, architecture, networking, storage
minutes: 3
namespace: NAMESPACE    # It is made before setup.yml, and deleted at the end.
vary:                # A seed picks one value of each.
  replicas: [2, 3, 4]
hints:
  - A Deployment's spec says how many pods it keeps.
  - Look at `kubectl scale --help`.
explanation: A Deployment makes and deletes pods until it has as many as spec.replicas says.
