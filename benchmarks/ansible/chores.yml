# Forty tasks of the kinds that a course's playbook has. provision and Ansible both run this file.
- hosts: all
  become: true
  gather_facts: true
  vars: {course: /srv/course, week: 3, students: [ann, bob]}
  tasks:
    - assert: {that: ansible_os_family == 'Debian'}
    - set_fact: {greeting: "Week {{ week }} on {{ ansible_hostname }}"}
    - apt: {name: [ethtool]}
    - package: {name: iproute2}
    - group: {name: class}
    - user: {name: "{{ item }}", groups: class, shell: /bin/bash}
      loop: "{{ students }}"
    - file: {path: "{{ course }}", state: directory, group: class, mode: "2775"}
    - file: {path: "{{ course }}/week{{ week }}", state: directory}
    - file: {path: /home/ann/.kube, state: directory, owner: ann, mode: "0700"}
    - file: {src: "{{ course }}/week{{ week }}", dest: "{{ course }}/now", state: link}
    - file: {path: /etc/old-lesson, state: absent}
    - copy: {dest: /etc/motd, content: "{{ greeting }}\n"}
    - copy: {dest: "{{ course }}/notes", content: "Read this first.\n", mode: "0644"}
    - copy: {src: "{{ course }}/notes", dest: /home/ann/notes, remote_src: true, owner: ann}
    - copy: {src: ansible.cfg, dest: "{{ course }}/"}
    - template: {src: roster.j2, dest: "{{ course }}/roster"}
    - template: {src: roster.j2, dest: /home/bob/roster, owner: bob, mode: "0600"}
    - lineinfile: {path: /home/ann/.bashrc, line: alias k=kubectl}
    - lineinfile: {path: "{{ course }}/settings", regexp: ^week=, line: "week={{ week }}", create: true}
    - lineinfile: {path: /etc/login.defs, regexp: '^#?UMASK', line: UMASK 027}
    - blockinfile: {path: /home/bob/.bashrc, block: "export EDITOR=nano\nset -o vi"}
    - replace: {path: /home/bob/.bashrc, regexp: '^#(force_color_prompt)', replace: '\1'}
    - stat: {path: "{{ course }}/started"}
      register: started
    - command: touch {{ course }}/started
      when: not started.stat.exists
    - command: uname -r
      register: kernel
      changed_when: false
    - debug: {var: kernel.stdout}
    - shell: ls {{ course }} | wc -l
      register: count
      changed_when: false
      failed_when: count.stdout | int < 1
    - shell: date > {{ course }}/since
      args: {creates: "{{ course }}/since"}
    - shell: df -P / | tail -n 1
      changed_when: false
    - command: id ann
      changed_when: false
    - shell: echo done > ~/ready
      args: {creates: /root/ready}
    - command: ip link
      run_once: true
      changed_when: false
    - copy:
        dest: /etc/systemd/system/lesson.service
        content: "[Service]\nExecStart=/bin/sleep infinity\n[Install]\nWantedBy=multi-user.target\n"
      notify: Restart the lesson
    - systemd: {name: lesson, state: started, enabled: true, daemon_reload: true}
    - service: {name: ssh, state: started}
    - wait_for: {port: 22}
    - stat: {path: /etc/motd}
    - set_fact: {is_first: "{{ inventory_hostname == groups['all'][0] }}"}
    - file: {path: "{{ course }}/teacher", state: directory}
      when: is_first
    - fetch: {src: "{{ course }}/roster", dest: "{{ inventory_dir }}/fetched"}
  handlers:
    - name: Restart the lesson
      service: {name: lesson, state: restarted}
