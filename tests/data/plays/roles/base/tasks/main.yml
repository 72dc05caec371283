- name: show base
  debug: {msg: "base {{ listen_on }}"}
