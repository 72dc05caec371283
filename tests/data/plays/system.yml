- hosts: "{{ node }}"
  become: true
  vars: {repository: "http://mirror.sandbox.test/core:/stable:/v1.34/deb/"}
  tasks:
    - apt: update_cache=yes cache_valid_time=3600
    - apt: {name: [curl, gpg, gpg-agent, tree], install_recommends: false}
    - apt: {name: tree=2.*}
    - apt: {name: tree, state: latest}
    - apt: {name: no-such-package}
      ignore_errors: true
    - apt: {name: no-such-package, state: absent}
    - package: {name: ethtool}
    - apt: {name: ethtool, state: absent, purge: true}
    - dpkg_selections: {name: tree, selection: hold}
    - apt_key: {url: "{{ repository }}Release.key", keyring: /etc/apt/keyrings/lesson.gpg}
    - apt_repository: {repo: "deb [signed-by=/etc/apt/keyrings/lesson.gpg] {{ repository }} /", filename: lesson}
    - shell: apt-cache madison kubectl | wc -l
      register: offered
    - group: {name: class, gid: 2000}
    - user:
        name: student
        uid: 2001
        groups: [class]
        shell: /bin/bash
        comment: A Student
        password: "{{ 'secret' | password_hash('sha512', 'saltsalt', rounds=5001) }}"
        append: true
      register: student
    - user: name=student groups=sudo append=yes
    - user: {name: robot, system: true, uid: 900, group: class, create_home: false, home: /opt/robot}
    - user: {name: visitor, uid: 2002, groups: "class,sudo"}
    - user: {name: visitor, groups: "", shell: /bin/dash}
    - user: {name: visitor, state: absent, remove: true}
    - user: {name: stray, groups: [no-such-group]}
      ignore_errors: true
    - copy:
        dest: /etc/systemd/system/{{ item }}.service
        content: "[Service]\nExecStart=/bin/sleep 9999\nExecReload=/bin/true\n[Install]\nWantedBy=multi-user.target\n"
      loop: [lesson, idle, hidden]
    - systemd: daemon_reload=yes
    - service: name=lesson state=started enabled=yes
    - ansible.builtin.systemd_service: {name: lesson.service, state: reloaded}
      register: reloaded
    - systemd: {name: idle, state: restarted}
    - systemd: {name: idle, state: stopped, enabled: false}
    - systemd: {name: fstrim.service, masked: true}
    - service: {name: no-such-unit, state: started}
      ignore_errors: true
    - ansible.posix.sysctl: {name: net.ipv4.ip_forward, value: 1, sysctl_file: /etc/sysctl.d/lesson.conf}
    - sysctl: {name: net.ipv4.ip_default_ttl, value: "65", sysctl_file: /etc/sysctl.d/lesson.conf, sysctl_set: true}
    - sysctl: {name: net.ipv4.tcp_ecn, value: "0", sysctl_file: /etc/sysctl.d/later.conf, reload: false}
    - sysctl: {name: net.ipv4.tcp_ecn, state: absent, sysctl_file: /etc/sysctl.d/later.conf, reload: false}
    - mount: {path: /mnt/scratch, src: tmpfs, fstype: tmpfs, opts: size=1m, state: mounted}
    - mount: {path: none, src: /swap.img, fstype: swap, opts: sw, state: present}
    - mount: {name: "{{ item }}", fstype: swap, state: absent_from_fstab}
      with_items: [swap, none]
    - name: show accounts and units
      debug:
        msg:
          - "{{ [offered.stdout | int > 0, student.uid, student.home, student.shell, student.comment] }}"
          - "{{ [reloaded.status.ActiveState, reloaded.state] }}"
