- hosts: "{{ node }}"
  become: true
  tasks:
    - file: path=/run/before state=touch
    - reboot: {reboot_timeout: 120}
      register: booted
    - stat: path=/run/before
      register: before
    - name: show the reboot
      debug: {msg: "{{ [booted.rebooted, before.stat.exists] }}"}
