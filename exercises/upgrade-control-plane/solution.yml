- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        sed -i 's|/v[0-9.]*/deb|/v{{ next_kubernetes }}/deb|' /etc/apt/sources.list.d/kubernetes.*
        apt-get update
        apt-get install --yes --allow-change-held-packages 'kubeadm={{ next_kubernetes }}.*'
        kubeadm upgrade apply --yes "$(kubeadm version -o short)"{% if in_containers %} --ignore-preflight-errors SystemVerification{% endif %}
        kubectl drain {{ control_plane_node }} --ignore-daemonsets --delete-emptydir-data --force
        apt-get install --yes --allow-change-held-packages 'kubelet={{ next_kubernetes }}.*' 'kubectl={{ next_kubernetes }}.*'
        apt-mark hold kubeadm kubelet kubectl
        systemctl restart kubelet
        until kubectl uncordon {{ control_plane_node }}; do sleep 2; done
      args: {timeout: 1800}
