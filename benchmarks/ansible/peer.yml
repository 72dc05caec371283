# Jeff Geerling's roles, with the settings and the few tasks that any cluster in the sandbox needs.
- name: Install containerd
  hosts: all
  gather_facts: true
  vars:
    containerd_package: containerd    # Debian's, as the others get.
    containerd_config_default_write: false
    docker_apt_repository: "{{ mirror }}/docker"
    docker_apt_gpg_key: "{{ repository }}Release.key"
  roles: [geerlingguy.containerd]
  post_tasks:
    - name: Name the registry's mirror
      ansible.builtin.copy: {src: "{{ files }}/hosts.toml", dest: /etc/containerd/certs.d/_default/}
    - name: Configure containerd
      ansible.builtin.copy: {src: "{{ files }}/containerd.toml", dest: /etc/containerd/config.toml}
    - name: Restart it, set sysctls, and give the kubelet its address
      ansible.builtin.shell: |
        set -e
        systemctl restart containerd
        sysctl net.ipv4.ip_forward=1 net.bridge.bridge-nf-call-iptables=1
        echo KUBELET_EXTRA_ARGS=--node-ip={{ node_ip }} > /etc/default/kubelet

- name: Build the cluster
  hosts: all
  vars:
    kubeadm: "{{ lookup('file', files ~ '/kubeadm.yaml') | from_yaml_all | list }}"
    without_type: "{{ kubeadm | map('dict2items') | map('rejectattr', 'key', 'in', ['apiVersion', 'kind']) | map('items2dict') }}"
    kubernetes_config_init_configuration: "{{ without_type[0] }}"
    kubernetes_config_cluster_configuration: "{{ without_type[1] }}"
    kubernetes_config_kubelet_configuration: "{{ without_type[2] }}"
    kubernetes_config_kube_proxy_configuration: "{{ without_type[3] }}"
    kubernetes_version: "1.34"
    kubernetes_apt_repository: "{{ repository }}"
    kubernetes_role: "{{ 'control_plane' if inventory_hostname == 'cp1' else 'node' }}"
    kubernetes_pod_network: {cni: none}
    kubernetes_allow_pods_on_control_plane: false
    kubernetes_ignore_preflight_errors: SystemVerification
    kubernetes_join_command_extra_opts: --ignore-preflight-errors SystemVerification
  pre_tasks:
    - name: Tell the role that it can load no module here
      ansible.builtin.set_fact: {ansible_virtualization_type: docker}
  roles: [geerlingguy.kubernetes]
  post_tasks:
    - name: Configure CoreDNS
      ansible.builtin.command: {cmd: kubectl apply -f -, stdin: "{{ lookup('file', files ~ '/coredns.yml') }}"}
      when: inventory_hostname == "cp1"

- ansible.builtin.import_playbook: connect.yml
