# Everything up to `kubeadm init`. Afterwards the nodes need no more downloads.
- version: 1

- name: Prepare hosts
  hosts: nodes
  tasks:
    - configure_proxy
    - disable_swap
    - relax_selinux
    - name_nodes
    - install_runtime
    - configure_kernel
    - allow_signals_in_pods
    - install_kubernetes
    - point_repositories_at_mirrors
    - retire_mirrors
    - configure_containerd
    - configure_crio
    - configure_docker
    - configure_crictl
    - configure_network_manager
    - shorten_kubectl
    - install_helm

- name: Pull images
  hosts: nodes
  tasks:
    - pull_images
    - pull_workload_images
    - pull_chart_images

- import_playbook: balancer.yml
