# The tutorial's steps, on all hosts at once. It runs with the folder that machines.py fills as `files`.
- name: Prepare hosts
  hosts: all
  tags: prepare
  tasks:
    - name: Set sysctls
      ansible.builtin.copy:
        dest: /etc/sysctl.d/k8s.conf
        content: "net.ipv4.ip_forward = 1\nnet.bridge.bridge-nf-call-iptables = 1\n"
      notify: Load sysctls
    - name: Install containerd
      ansible.builtin.apt:
        name: [containerd, ca-certificates, iptables, conntrack]
        install_recommends: false
        update_cache: true
    - name: Fetch the signing key
      ansible.builtin.get_url:
        url: "{{ repository }}Release.key"
        dest: /etc/apt/keyrings/kubernetes.asc
        mode: "644"
    - name: Add the repository
      ansible.builtin.copy:
        dest: /etc/apt/sources.list.d/kubernetes.list
        content: "deb [signed-by=/etc/apt/keyrings/kubernetes.asc] {{ repository }} /\n"
    - name: Install Kubernetes
      ansible.builtin.apt:
        name: [kubelet, kubeadm, kubectl, kubernetes-cni]
        install_recommends: false
        update_cache: true
    - name: Hold it
      ansible.builtin.command: apt-mark hold kubelet kubeadm kubectl
    - name: Give the kubelet its address
      ansible.builtin.copy:
        dest: /etc/default/kubelet
        content: "KUBELET_EXTRA_ARGS=--node-ip={{ node_ip }}\n"
    - name: Enable the kubelet
      ansible.builtin.systemd_service: {name: kubelet, enabled: true}
    - name: Name the registry's mirror
      ansible.builtin.copy: {src: "{{ files }}/hosts.toml", dest: /etc/containerd/certs.d/_default/}
    - name: Configure containerd
      ansible.builtin.copy: {src: "{{ files }}/containerd.toml", dest: /etc/containerd/config.toml}
      notify: Restart containerd
    - name: Write kubeadm's config
      ansible.builtin.copy: {src: "{{ files }}/kubeadm.yaml", dest: /root/kubeadm.yaml}
      when: inventory_hostname == "cp1"
  handlers:
    - name: Load sysctls
      ansible.builtin.command: sysctl --load /etc/sysctl.d/k8s.conf
    - name: Restart containerd
      ansible.builtin.systemd_service: {name: containerd, state: restarted}

- name: Reset hosts
  hosts: all
  tags: reset
  tasks:
    - name: Reset, and remove what kubeadm leaves
      ansible.builtin.shell: |
        set -e
        kubeadm reset --force
        rm -f /etc/cni/net.d/*
        ip link delete cni0 || true
        ip route flush root 10.244.0.0/16
        iptables -F; iptables -t nat -F; iptables -t mangle -F; iptables -X

- name: Start the control plane
  hosts: cp1
  environment: {KUBECONFIG: /etc/kubernetes/admin.conf}
  tasks:
    - name: Run kubeadm init
      ansible.builtin.command: {cmd: kubeadm init --config /root/kubeadm.yaml, creates: /etc/kubernetes/admin.conf}
    - name: Configure CoreDNS
      ansible.builtin.command: {cmd: kubectl apply -f -, stdin: "{{ lookup('file', files ~ '/coredns.yml') }}"}
    - name: Make a token
      ansible.builtin.command: kubeadm token create --print-join-command
      register: join

- name: Join workers
  hosts: all:!cp1
  tasks:
    - name: Run kubeadm join
      ansible.builtin.command:
        cmd: "{{ hostvars.cp1.join.stdout }} --ignore-preflight-errors SystemVerification"
        creates: /etc/kubernetes/kubelet.conf

- ansible.builtin.import_playbook: connect.yml
