version: 1
title: Find an error in a pod's logs
domain: troubleshooting
minutes: 4
namespace: orders
keep: [/opt/exercise-logs]
vary:
  loud: [intake, payment, dispatch]
hints:
  - "`kubectl logs` shows one container at a time, unless you ask for all."
  - Pass the logs through `grep`.
explanation: The container `{{ loud }}` logged it.
