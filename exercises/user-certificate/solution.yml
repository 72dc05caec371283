- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        cd /opt/exercise-user
        kubectl apply -f - <<END
        apiVersion: certificates.k8s.io/v1
        kind: CertificateSigningRequest
        metadata: {name: exercise-user}
        spec:
          request: $(base64 -w 0 user.csr)
          signerName: kubernetes.io/kube-apiserver-client
          usages: [client auth]
        END
        kubectl certificate approve exercise-user
        until kubectl get csr exercise-user | grep -q Issued; do sleep 1; done
        kubectl get csr exercise-user -o jsonpath='{.status.certificate}' | base64 -d > user.crt
        kubectl -n {{ namespace }} create role reader --verb list --resource pods
        kubectl -n {{ namespace }} create rolebinding reader --role reader --user {{ user }}
