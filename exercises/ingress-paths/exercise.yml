version: 1
title: Route two paths with an Ingress
domain: networking
minutes: 6
needs: {addons: [ingress]}
namespace: market
vary:
  host: [market.lab.test, store.lab.test]
hints:
  - One rule of an Ingress has a host, and a list of paths. The longest path that fits wins.
  - "`kubectl create ingress --help` has examples. There, a path that ends in * is a prefix."
explanation: With the pathType Prefix, /cart also takes all that lies under it.
