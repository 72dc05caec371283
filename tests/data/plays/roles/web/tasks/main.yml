- name: show the role's variables
  debug: {msg: "{{ [listen_on, over_default, only_default, role_or_play] }}"}
- template: src=site.j2 dest={{ root }}/site-{{ listen_on }}.conf
  notify: reload web
- copy: src=index.html dest={{ root }}/
