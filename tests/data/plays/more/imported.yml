- set_fact: {gate: false}
- name: an import passes its condition on
  fail:
