version: 1
title: Get the data of a deleted claim back
domain: storage
minutes: 8
namespace: diary
keep: [/opt/exercise-notes]
vary:
  note: [water the plants, renew the certificates, rotate the logs]
hints:
  - Look at the volume's status, and at its `claimRef`.
  - A Released volume still belongs to the old claim, by that claim's uid. No other can bind until that reference is gone.
  - The new claim needs the volume's class and access mode, and no more than its size.
explanation: The reclaim policy Retain kept the data. Kubernetes leaves it to a person to say who may have it next.
