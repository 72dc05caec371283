version: 1
title: Let only one application in
domain: networking
minutes: 7
needs: {network_policies: true}
namespace: bank
vary:
  caller: [api, backend, ledger]
hints:
  - Once a NetworkPolicy selects a pod, only what some policy allows gets in.
  - The policy's own podSelector picks the pods to protect. The one under `from` picks the callers.
explanation: The policy selects the pods of db alone, so the others stay open.
