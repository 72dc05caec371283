# haproxy, with every control plane behind it.
- version: 1

- name: Set up load balancer
  hosts: load_balancer
  tasks:
    - configure_proxy
    - install_haproxy
    - configure_haproxy
    - open_balancer_port
