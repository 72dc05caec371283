version: 1
title: Let a new user in with a certificate
domain: architecture
minutes: 8
namespace: onboarding
keep: [/opt/exercise-user]
vary:
  user: [auditor, trainee, on-call]
hints:
  - The cluster signs a request that you hand in as a CertificateSigningRequest, once it is approved.
  - Its `request` is the file in base64, its signer is kubernetes.io/kube-apiserver-client, and its usage is `client auth`.
  - The certificate only says who the user is. Rights come from a RoleBinding with `--user`.
explanation: Kubernetes has no object for a user. It believes the name in any certificate that its CA has signed.
