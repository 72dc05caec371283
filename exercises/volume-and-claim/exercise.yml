version: 1
title: Give an application a volume
domain: storage
minutes: 7
namespace: library
keep: [/opt/exercise-pages]
vary:
  size: [100Mi, 250Mi, 500Mi]
hints:
  - "`kubectl describe pod` names the claim that it waits for."
  - A claim binds to a volume of the same class, with its access mode and at least its size.
  - A claim that names no class gets the cluster's default one. Give both the same class, of any name.
explanation: The volume is the cluster's, and says where the data is. The claim is the namespace's, and says what is needed.
