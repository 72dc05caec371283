# After the others. No task depends on another, so a check can predict each.
- hosts: "{{ node }}"
  become: true
  vars: {here: "{{ root }}/files", site: "http://mirror.sandbox.test"}
  tasks:
    - file: {path: "{{ here }}/new", state: directory}
    - file: {path: "{{ here }}/a", state: directory}
    - file: {path: "{{ here }}/json", mode: "0600"}
    - file: {path: "{{ here }}/broken", state: absent}
    - copy: {dest: "{{ here }}/checked", content: "better\n"}
      notify: handler
    - copy: {dest: "{{ here }}/kept", content: first}
    - template: {src: part.j2, dest: "{{ here }}/page"}
    - lineinfile: {path: "{{ here }}/conf", regexp: ^port=, line: port=2}
    - blockinfile: {path: "{{ here }}/notes.txt", block: more}
    - replace: {path: "{{ here }}/table", regexp: nothing}
    - get_url: {url: "{{ site }}/tool", dest: "{{ here }}/new-tool"}
    - get_url: {url: "{{ site }}/tool", dest: "{{ here }}/tool"}
    - unarchive: {src: "{{ served }}/pack.tar.gz", dest: "{{ here }}/flat"}
    - unarchive: {src: "{{ served }}/pack.tar.gz", dest: "{{ here }}/sent"}
    - fetch: {src: "{{ here }}/json", dest: "{{ fetched }}"}
    - command: touch {{ here }}/by-command
    - command: touch {{ here }}/guarded creates={{ here }}/guarded
    - shell: "false"
      args: {creates: "{{ here }}"}
    - command: echo real
      check_mode: false
      changed_when: false
    - apt: name=ethtool
    - apt: name=curl
    - service: name=idle state=started
    - service: name=lesson state=started
    - user: name=newcomer uid=2003
    - user: name=student shell=/bin/dash
    - user: name=robot group=class create_home=no
    - sysctl: {name: net.ipv4.ip_default_ttl, value: "66", sysctl_file: /etc/sysctl.d/lesson.conf}
    - mount: {path: /mnt/scratch, state: absent}
    - wait_for: port=22
  handlers:
    - name: handler
      file: {path: "{{ here }}/handled", state: touch}
