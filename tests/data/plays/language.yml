# Keywords and variables. The message of a task whose name starts with "show" is compared too.
- hosts: "{{ node }}"
  become: true
  vars:
    play_or_file: play
    role_or_play: play
    extra_wins: play
    people: [{name: ann, age: 30, mode: 0640}, {name: bob, age: 12, mode: "0600"}]
    partly: {known: 1, unknown: "{{ nowhere }}"}
  vars_files: [more/vars.yml]
  environment: {LESSON: "week {{ 1 + 1 }}"}
  pre_tasks:
    - file: path={{ root }} state=directory mode=0777
      notify: first
  roles:
    - web
    - web
    - {role: web, listen_on: 8080}
    - {role: base, when: false}
  tasks:
    - name: show precedence
      debug:
        msg: "{{ [from_groups, from_host, play_or_file, from_file, extra_wins, family, only_default, partly.known, own] }}"
      vars: {own: task}
    - name: show facts
      debug:
        msg:
          - "{{ [ansible_distribution, ansible_distribution_release, ansible_distribution_major_version] }}"
          - "{{ [ansible_distribution_version, ansible_facts['os_family'], ansible_pkg_mgr, ansible_service_mgr] }}"
          - "{{ [ansible_system, ansible_architecture == hostvars[node].ansible_machine, ansible_user] }}"
          - "{{ [ansible_user_id, ansible_user_dir, ansible_env.HOME, ansible_env.SUDO_USER] }}"
          - "{{ [ansible_default_ipv4.address, ansible_default_ipv4.interface, ansible_default_ipv4.gateway] }}"
          - "{{ [ansible_eth1.ipv4.address == ansible_host, ansible_eth1.ipv4.netmask, ansible_interfaces | sort] }}"
          - "{{ [ansible_memtotal_mb > 0, ansible_processor_vcpus > 0, ansible_swaptotal_mb >= 0] }}"
          - "{{ [ansible_hostname == ansible_nodename, ansible_date_time.date | length, ansible_check_mode] }}"
          - "{{ [groups['control_planes'], groups.workers | length, 'nodes' in group_names, hostvars.helper.course] }}"
    - name: show filters
      debug:
        msg:
          - "{{ people | selectattr('age', '>', 18) | map(attribute='name') | list }}"
          - "{{ (people | map(attribute='name'))[1] ~ people | length }}"
          - "{{ [nowhere.at.all | default('none'), 'yes' | bool, 'off' | bool, '3' | int + 1, (1 > 2) | ternary('y', 'n')] }}"
          - "{{ ['v1.34.3' | regex_replace('^v'), 'a=1' | regex_search('[0-9]'), 'a1b22' | regex_findall('[0-9]+')] }}"
          - "{{ ['/a/b.c' | basename, '/a/b.c' | dirname, 'a,b' | split(','), ['/a', 'b'] | path_join, 'a.b' | regex_escape] }}"
          - "{{ {'a': {'b': 1}} | combine({'a': {'c': 2}}, recursive=true) | to_json }}"
          - "{{ [{'a': [1, 2]} | to_yaml, {'a': [1, 2]} | to_nice_yaml, {'b': 1, 'a': 2} | to_nice_json] }}"
          - "{{ ['{\"a\": 1}' | from_json, 'a: [1]' | from_yaml, 'é' | b64encode, 'w6k=' | b64decode, 'a' | hash('sha1')] }}"
          - "{{ [{'a': 1} | dict2items, [{'key': 'a', 'value': 1}] | items2dict, [1, [2, [3]]] | flatten, [1, 1] | unique] }}"
          - "{{ [[1, 2] | union([3]) | sort, [1, 2] | intersect([2]), [1, 2] | difference([2])] }}"
          - "{{ [[1, 2] | zip([3, 4]) | list, [1] | product([3, 4]) | list, 'a b' | quote] }}"
          - "{{ groups.control_planes | map('extract', hostvars, ['course']) | list }}"
          - "{{ ['1.10' is version('1.9', '>'), 'abc' is match('b'), 'abc' is search('b'), [1] is subset([1, 2])] }}"
          - "{{ [lookup('file', 'notes.txt'), lookup('env', 'NO_SUCH_NAME'), lookup('template', 'part.j2')] }}"
          - "{% if true %}{{ [1, 2] }}{% endif %}"
    - command: echo one two
      register: said
      changed_when: false
    - shell: echo "$LESSON $MORE"; echo warn >&2; pwd
      args: {chdir: /tmp, executable: /bin/bash}
      environment: {MORE: "it's $HOME"}
      register: scripted
    - command: {argv: [printf, "%s|", "a b", "$HOME", "*"]}
      register: listed
    - command: cat
      args: {stdin: fed}
      register: fed
    - shell: exit 3
      register: bad
      ignore_errors: true
    - command: "false"
      register: excused
      failed_when: excused.rc > 1
    - command: echo trouble
      register: accused
      failed_when: ["'trouble' in accused.stdout", accused.rc == 0]
      ignore_errors: yes
    - command: touch made creates=made chdir={{ root }}
    - shell: rm {{ root }}/never removes={{ root }}/nev*
    - command: "true"
      when: [said is succeeded, bad is not failed]
      register: passed_over
    - name: show registered results
      debug:
        msg:
          - "{{ [said.stdout, said.stdout_lines, said.rc, said.changed, said.failed, said.cmd] }}"
          - "{{ [scripted.stdout_lines, scripted.stderr, scripted is changed, listed.stdout, fed.stdout] }}"
          - "{{ [bad.rc, bad is failed, bad.changed, excused.rc, excused is failed, accused is failed] }}"
          - "{{ [passed_over is skipped, passed_over.changed, passed_over.stdout is defined] }}"
    - copy: {content: "{{ item.name }}", dest: "{{ root }}/{{ item.name }}", mode: "{{ item.mode }}", owner: "{{ item.owner | default(omit) }}"}
      loop: "{{ people }}"
    - command: test {{ number }} -lt 3
      loop: [1, 2, 3]
      loop_control: {loop_var: number, index_var: at, label: "{{ at }}"}
      when: number != 2
      register: looped
      ignore_errors: true
    - set_fact: {gathered: "{{ gathered | default([]) + [item] }}"}
      with_items: [[a, b], c]
    - set_fact: {gathered: "{{ gathered + [item.key, item.value] }}"}
      with_dict: {d: 1}
    - set_fact: {gathered: "{{ gathered + [item | basename] }}"}
      with_fileglob: "*.txt"
    - fail:
      loop: "{{ nowhere }}"
      when: nowhere is defined
    - fail:
      loop: []
    - name: show loops
      debug:
        msg:
          - "{{ gathered }}"
          - "{{ [looped.failed, looped.results | map(attribute='rc', default='none') | list, looped.results[2].at] }}"
    - shell: echo x >> {{ root }}/tries; wc -l < {{ root }}/tries
      register: tried
      until: tried.stdout | int % 3 == 0
      retries: 5
      delay: 0
    - command: "false"
      register: gave_up
      until: gave_up is succeeded
      retries: 2
      delay: 0
      ignore_errors: true
    - name: show retries
      debug: {msg: "{{ [tried.attempts, gave_up.attempts, gave_up.failed] }}"}
    - block:
        - block:
            - name: inner
              command: "false"
            - fail: msg="not reached"
          always:
            - name: show always
              debug: msg={{ in_block }}
      rescue:
        - name: show rescue
          debug: {msg: "{{ [ansible_failed_task.name, ansible_failed_result.rc] }}"}
      vars: {in_block: block}
    - block: [debug: ]
      rescue: [fail: ]
    - assert: {that: [course == 'k8s', people | length == 2]}
    - assert: {that: course == 'none', fail_msg: wrong course}
      register: asserted
      ignore_errors: true
    - ansible.builtin.fail: {msg: "on {{ course }}"}
      register: failed_so
      ignore_errors: true
    - command: id -un
      become: false
      register: login
    - shell: echo $(id -un) $HOME $LESSON
      become_user: nobody
      register: other
    - copy: content=mine dest=~/mine
      become_user: lab
    - name: show users and messages
      debug: {msg: "{{ [login.stdout, other.stdout, asserted.msg, failed_so.msg] }}"}
    - command: hostname
      delegate_to: helper
      register: delegated
    - local_action: command echo here
      become: false
      register: local
    - name: show delegation
      debug: {msg: "{{ [delegated.stdout == ansible_hostname, local.stdout] }}"}
    - include_vars: "more/{{ ansible_os_family }}.yml"
    - set_fact: gate=open
    - include_tasks: more/included.yml
      when: gate == 'open'
      vars: {word: "{{ included_one }}"}
    - include_tasks: {file: more/included.yml}
      loop: [1, 2]
      vars: {word: again}
    - set_fact: {gate: true}
    - import_tasks: more/imported.yml
      when: gate
    - include_role: {name: base, tasks_from: other}
    - import_role: name=base
    - debug: msg=tagged
      tags: [slow]
    - debug: msg=never
      tags: [never]
    - block: [fail: ]
      tags: left-out
    - copy: {content: "1", dest: "{{ root }}/watched"}
      notify: [second, first, both]
    - meta: flush_handlers
    - command: echo a secret
      no_log: true
      notify: second
    - pause: seconds=1
    - ping:
  post_tasks:
    - slurp: src={{ root }}/handled
      register: handled
    - name: show the handlers' order
      debug: {msg: "{{ (handled.content | b64decode).split() }}"}
  handlers:
    - name: first
      shell: echo first >> {{ root }}/handled
    - name: second
      shell: echo second >> {{ root }}/handled
      notify: last
    - shell: echo listener >> {{ root }}/handled
      listen: both
    - name: last
      shell: echo last >> {{ root }}/handled

- hosts: "{{ node }},helper"
  gather_facts: false
  tasks:
    - set_fact: {once: "{{ inventory_hostname }}"}
      run_once: true
    - name: show run_once
      debug: {msg: "{{ [hostvars[node].once == hostvars.helper.once, ansible_play_hosts | length] }}"}

- hosts: "nodes:!helper:&{{ node }}"
  serial: 1
  gather_facts: false
  tasks:
    - name: show what an earlier play left
      debug: {msg: "{{ [said.stdout, ansible_system] }}"}
    - meta: end_host
    - fail:
