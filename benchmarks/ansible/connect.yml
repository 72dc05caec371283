# A bridge network, as provision's `cni: bridge` is, so that no contender downloads a pod network.
- name: Connect pods
  hosts: all
  environment: {KUBECONFIG: /etc/kubernetes/admin.conf}
  vars:
    ranges: "{{ nodes.stdout | from_yaml }}"
  tasks:
    - name: Read the pod ranges
      ansible.builtin.shell: |
        kubectl wait nodes --all --for 'jsonpath={.spec.podCIDR}' --timeout 5m >&2 &&
        kubectl get nodes -o 'jsonpath={range .items[*]}{.metadata.name}: {.spec.podCIDR}{"\n"}{end}'
      register: nodes
      run_once: true
      delegate_to: cp1
    # Not `copy`, which moves its file in from another folder. containerd does not notice that.
    - name: Configure the bridge, and route to the other nodes' pods
      ansible.builtin.shell: |
        set -e
        echo {{ lookup('file', files ~ '/bridge.conflist') | replace('POD_RANGE', ranges[inventory_hostname]) | quote }} \
            > /etc/cni/net.d/10-bridge.conflist
        {% for name in ranges if name != inventory_hostname %}
        ip route replace {{ ranges[name] }} via {{ hostvars[name].node_ip }}
        {% endfor %}
    - name: Wait for nodes and pods
      ansible.builtin.shell: |
        kubectl wait nodes --all --for condition=Ready --timeout 5m &&
        kubectl wait pods --all --namespace kube-system --for condition=Ready --timeout 5m
      run_once: true
      delegate_to: cp1
