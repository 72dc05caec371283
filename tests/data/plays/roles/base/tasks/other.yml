- name: show another file of a role
  debug: {msg: "{{ role_name }} {{ base_default }}"}
