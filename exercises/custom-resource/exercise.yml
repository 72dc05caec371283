version: 1
title: Use a kind of object that you have never seen
domain: architecture
namespace: operators
vary:
  copies: [3, 5, 7]
hints:
  - "`kubectl api-resources --api-group` lists the kinds of one group."
  - "`kubectl explain KIND.spec` works for these as it does for pods."
explanation: A CustomResourceDefinition adds a kind and its schema. An operator would watch such objects and act on them.
