- name: show in an include
  debug: {msg: "{{ word }} {{ item | default('alone') }}"}
- set_fact: {gate: false}
- name: show after its condition has changed
  debug: msg=still
