version: 1
title: An application is told "forbidden"
domain: troubleshooting
namespace: audit
vary:
  fault:
    - {account: watchers, verb: list, resource: pods}
    - {account: watcher, verb: watch, resource: pods}
    - {account: watcher, verb: list, resource: pod}
hints:
  - "`kubectl auth can-i list pods --as system:serviceaccount:NAMESPACE:NAME` asks on the account's behalf."
  - A right comes from a Role, and reaches an account through a RoleBinding. Read both with `-o yaml`.
explanation: >
  The Role allowed `{{ fault.verb }}` on `{{ fault.resource }}`, and was bound to the account `{{ fault.account }}`. The
  API server checks none of those names when it stores them.
