version: 1
title: A Service does not answer
domain: troubleshooting
namespace: shop
vary:
  fault:
    - {label: app, value: wep, port: 8080}
    - {label: name, value: web, port: 8080}
    - {label: app, value: web, port: 80}
hints:
  - Do the pods answer on their own addresses? `kubectl get pods -o wide` shows those.
  - "`kubectl describe service` shows where the Service sends requests: its endpoints."
  - Compare its selector with the pods' labels, and its targetPort with the port that they open.
explanation: >
  The Service selected {{ fault.label }}={{ fault.value }} and sent to port {{ fault.port }}. The pods have the label
  app=web, and open port 8080.
