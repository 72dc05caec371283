version: 1
title: Adapt manifests with Kustomize
domain: architecture
minutes: 6
namespace: staging
keep: [/opt/exercise-kustomize]
vary:
  replicas: [2, 3]
  prefix: [test-, demo-]
hints:
  - An overlay is a folder with a kustomization.yaml, which lists the base under `resources`.
  - Its keys `namespace`, `namePrefix` and `replicas` do the rest. `kubectl kustomize FOLDER` shows the result.
explanation: The base stays as its authors wrote it, and each overlay says only what differs.
