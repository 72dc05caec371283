- hosts: "{{ worker }}"
  tasks:
    - shell: |
        sed -i 's|{{ fault.wrong }}|{{ fault.right }}|' {{ fault.file }}
        systemctl restart kubelet
