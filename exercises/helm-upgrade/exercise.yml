version: 1
title: Change a Helm release
domain: architecture
namespace: campaign
keep: [/opt/exercise-helm]
vary:
  replicas: [2, 3]
  slogan: [Spring sale, Open on Sundays, Free delivery]
hints:
  - "`helm show values` tells what a chart can be given, and `helm get values` what a release was given."
  - An upgrade with `--set` forgets the values of the last one, unless you tell it not to.
explanation: With `kubectl scale`, the next upgrade or rollback would undo the change, since Helm would not know of it.
