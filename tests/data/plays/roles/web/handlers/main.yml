- name: reload web
  shell: echo web >> {{ root }}/handled
