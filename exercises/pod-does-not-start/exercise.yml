version: 1
title: An application does not start
domain: troubleshooting
namespace: billing
vary:
  fault:
    - {map: settings, key: http-port, value: "8080"}
    - {map: setting, key: port, value: "8080"}
    - {map: settings, key: port, value: 80B0}
hints:
  - "`kubectl describe pod` ends with what the kubelet tried. If the container did start, `kubectl logs` has its last words."
  - Compare what the Deployment asks for under `env` with what `kubectl get configmaps -o yaml` shows.
explanation: >
  The pod takes its port from the key `port` of the ConfigMap `settings`. What there was: the ConfigMap
  `{{ fault.map }}`, with `{{ fault.key }}: {{ fault.value }}`. A container reads its environment only when it starts.
