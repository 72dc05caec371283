version: 1
title: Give an account just the rights it needs
domain: architecture
namespace: delivery
vary:
  resource: [deployments, configmaps, services]
hints:
  - "You need three objects: the account, a Role with the rights, and a RoleBinding between them."
  - "`kubectl create role --help` and `kubectl create rolebinding --help` have examples."
explanation: A Role and a RoleBinding hold in their own namespace only. `kubectl auth can-i --as` tries them.
