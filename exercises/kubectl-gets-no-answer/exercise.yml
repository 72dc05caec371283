version: 1
title: kubectl gets no answer
domain: troubleshooting
minutes: 10
needs: {one_control_plane: true}
alone: true
keep: [/etc/kubernetes/manifests/kube-apiserver.yaml]
vary:
  fault:
    - {right: "--authorization-mode=", wrong: "--authorisation-mode="}
    - {right: "/pki/apiserver.crt", wrong: "/pki/api-server.crt"}
    - {right: "https://127.0.0.1:2379", wrong: "https://127.0.0.1:2397"}
hints:
  - Without kubectl, you have to look on {{ control_plane }} itself.
  - kubectl talks to the API server, which is a pod there. Read its log, and `journalctl -u kubelet`.
  - Compare the API server's last words with /etc/kubernetes/manifests/kube-apiserver.yaml.
explanation: >
  The API server could not start, because its static pod had `{{ fault.wrong }}`. It takes up to a minute to come back.
