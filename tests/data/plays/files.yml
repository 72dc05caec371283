- hosts: "{{ node }}"
  become: true
  vars: {here: "{{ root }}/files", site: "http://mirror.sandbox.test"}
  tasks:
    - package: name=curl,unzip update_cache=yes
    - file: {path: "{{ here }}/a/b", state: directory, owner: lab, group: lab, mode: "0750"}
    - file: {path: "{{ here }}/it's a $file", state: touch, mode: "u=rw,g=r,o="}
    - file: {src: a/b, dest: "{{ here }}/link", state: link}
    - file: {src: /nowhere, dest: "{{ here }}/broken", state: link, force: true}
    - file: {path: "{{ here }}/missing", mode: "0600"}
      ignore_errors: true
    - file: {path: "{{ here }}/it's a $file", state: directory}
      ignore_errors: true
    - file: {src: a, dest: "{{ here }}/it's a $file", state: link}
      ignore_errors: true
    - copy: {src: tree, dest: "{{ here }}/a/b"}
    - copy: {src: tree/, dest: "{{ here }}/flat/", mode: "0640"}
    - file: {path: "{{ here }}/a", recurse: true, owner: lab, mode: "u=rwX,g=rX,o="}
    - file: {path: "{{ here }}/flat/a.txt", group: "1000"}
    - copy: {src: notes.txt, dest: "{{ here }}", mode: "+x"}
      register: copied
    - copy: {content: {a: [1]}, dest: "{{ here }}/json"}
    - copy: {content: first, dest: "{{ here }}/kept", owner: lab, mode: 04750}
    - copy: {content: second, dest: "{{ here }}/kept", force: false}
    - copy: {src: "{{ here }}/kept", dest: "{{ here }}/from-host", remote_src: true, mode: preserve}
    - copy: {src: /usr/bin/bash, dest: "{{ here }}/", remote_src: true, mode: "0700"}
    - copy: {src: "{{ here }}/flat/sub", dest: "{{ here }}", remote_src: true}
    - copy: {content: "bad (", dest: "{{ here }}/vetoed", validate: sh -n %s}
      ignore_errors: true
    - copy: {content: "good\n", dest: "{{ here }}/checked", validate: sh -n %s}
    - template: {src: page.j2, dest: "{{ here }}/page", mode: 0600}
    - file: {path: "{{ here }}/gone/deep", state: directory}
    - file: {path: "{{ here }}/gone", state: absent}
    - file: {path: "{{ here }}/gone", state: absent}
    - stat: path={{ here }}/{{ item }}
      loop: [kept, link, a, missing]
      register: seen
    - name: show stat
      debug:
        msg: "{{ item.stat | dict2items | selectattr('key', 'in', keys) | items2dict }}"
      vars: {keys: [exists, isdir, isreg, islnk, mode, uid, gid, pw_name, gr_name, checksum, lnk_source, lnk_target]}
      loop: "{{ seen.results }}"
    - fetch: {src: "{{ here }}/page", dest: "{{ fetched }}"}
    - fetch: {src: "{{ here }}/kept", dest: "{{ fetched }}/", flat: true}
    - fetch: {src: /nowhere, dest: "{{ fetched }}"}
      ignore_errors: true
    - name: show what was copied and fetched
      debug:
        msg:
          - "{{ [copied.dest, copied.checksum, lookup('file', fetched ~ '/kept')] }}"
          - "{{ lookup('file', fetched ~ '/' ~ node ~ here ~ '/page') }}"
    - lineinfile: {path: "{{ here }}/conf", line: "port=1", create: true, mode: "0600"}
    - lineinfile: {dest: "{{ here }}/conf", regexp: "^host=", line: "host=é", insertbefore: BOF}
    - lineinfile: {path: "{{ here }}/conf", regexp: '^(host)=(.)$', line: '\1=\2', backrefs: true}
    - lineinfile: {path: "{{ here }}/missing", line: x}
      ignore_errors: true
    - lineinfile: {path: "{{ here }}/missing", line: x, state: absent}
    - blockinfile:
        path: "{{ here }}/conf"
        insertafter: ^host
        block: |
          {% for n in [1, 2] %}
          peer={{ n }}
          {% endfor %}
    - copy: {content: "a swap b\n", dest: "{{ here }}/table", force: false}
    - replace: {path: "{{ here }}/table", regexp: '^([^#].*\sswap\s.*)$', replace: '# \1', owner: lab}
    - get_url: {url: "{{ site }}/tool", dest: "{{ here }}/tool", mode: "0755"}
    - get_url: {url: "{{ site }}/tool", dest: "{{ here }}", owner: lab}
    - get_url: {url: "{{ site }}/tool", dest: "{{ here }}/summed", checksum: "sha256:{{ site }}/tool.sha256"}
    - get_url: {url: "{{ site }}/tool", dest: "{{ here }}/forced", force: true}
    - get_url: {url: "{{ site }}/tool", dest: "{{ here }}/refused", checksum: "sha256:{{ '0' * 64 }}"}
      ignore_errors: true
    - get_url: {url: "{{ site }}/nothing", dest: "{{ here }}/refused"}
      ignore_errors: true
    - file: {path: "{{ here }}/{{ item }}", state: directory}
      loop: [sent, stripped, zipped]
    - unarchive: {src: "{{ served }}/pack.tar.gz", dest: "{{ here }}/sent"}
    - unarchive: {src: "{{ site }}/pack.tar.gz", dest: "{{ here }}/stripped", remote_src: true, extra_opts: [--strip-components=1]}
    - get_url: {url: "{{ site }}/pack.zip", dest: "{{ here }}/pack.zip"}
    - unarchive: {src: "{{ here }}/pack.zip", dest: "{{ here }}/zipped", remote_src: true, owner: lab, creates: "{{ here }}/zipped/pack"}
    - unarchive: {src: "{{ served }}/pack.tar.gz", dest: "{{ here }}/missing"}
      ignore_errors: true
    - wait_for: port=22
    - wait_for: {host: "{{ ansible_host }}", port: 22, search_regex: OpenSSH, connect_timeout: 1}
    - wait_for: {port: 9, state: stopped}
    - wait_for: {path: "{{ here }}/conf", search_regex: "^peer=2"}
    - wait_for: {path: "{{ here }}/missing", timeout: 1}
      ignore_errors: true
