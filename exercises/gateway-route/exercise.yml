version: 1
title: Route by a header with the Gateway API
domain: networking
minutes: 8
needs: {addons: [ingress], apis: [gateway.networking.k8s.io/v1]}
namespace: news
vary:
  channel: [beta, canary, preview]
hints:
  - An HTTPRoute names its Gateway under `parentRefs`, with a namespace if that is not its own.
  - See `kubectl explain httproute.spec.rules.matches.headers`. A rule with no `matches` takes the rest.
explanation: Of the rules that fit a request, the one that matches more headers wins. An Ingress cannot look at headers.
