- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubeadm token create --print-join-command
      register: join

- hosts: "{{ worker }}"
  tasks:
    - name: The line that was printed
      shell: |
        {{ hostvars[control_plane].join.stdout | default('kubeadm join ...') | code }} --node-name {{ worker_node }}{% if in_containers %} --ignore-preflight-errors SystemVerification{% endif %}
