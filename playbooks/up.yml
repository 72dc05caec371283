# From bare or dirty machines to a running cluster. `provision up` runs this. It then fetches the kubeconfig, proves the
# cluster, repairs what it can, tries the add-ons and runs proven.yml.
- version: 1

- import_playbook: prepare.yml    # A rebuild has everything in hand before it destroys anything.
- import_playbook: save.yml

- name: Record the settings
  hosts: first_control_plane
  quiet: true
  tasks: [mark_unfinished]

- name: Forget replaced machines
  hosts: first_control_plane
  quiet: true
  tasks:
    - remove_etcd_members
    - delete_nodes

- name: Apply changed overrides    # Before the joins, so that new nodes start with them.
  hosts: control_planes
  quiet: true
  serial: 1
  tasks: [reconfigure]

- name: Apply them to the workers
  hosts: workers
  quiet: true
  serial: 1
  tasks: [reconfigure]

- name: Clear the way
  hosts: nodes
  quiet: true
  tasks:
    - reset_node
    - finish_installing_kubernetes
    - make_way_for_pod_network
    - open_firewall
    - record_overrides

- name: Start control plane
  hosts: first_control_plane
  tasks:
    - kubeadm_init
    - install_kubeconfigs
    - untaint
    - apply_system_settings
    - apply_pod_network

- name: Join control planes
  hosts: other_control_planes
  serial: 1    # etcd admits one new member at a time.
  tasks:
    - mark_finished    # Or an old marker would make it the lead once it has joined.
    - kubeadm_join
    - install_kubeconfigs
    - untaint

- name: Join workers
  hosts: workers
  tasks: [kubeadm_join]

- name: Connect pods
  hosts: nodes
  quiet: true
  tasks: [let_first_pods_retry, bridge_network]

- name: Label nodes    # While the first pods start.
  hosts: first_control_plane
  quiet: true
  tasks: [label_workers, label_and_taint]

- name: Install pod network    # If it is a chart, whose pods may need a worker or a label.
  hosts: first_control_plane
  quiet: true
  tasks: [install_network_chart]

- name: Spread CoreDNS
  hosts: first_control_plane
  quiet: true
  tasks: [spread_dns]

- name: Remove charts    # While the add-ons that clean up after them are still there.
  hosts: first_control_plane
  quiet: true
  tasks: [remove_charts]

- name: Install add-ons
  hosts: first_control_plane
  quiet: true
  tasks: [remove_addons, install_addons]

- name: Install charts
  hosts: first_control_plane
  quiet: true
  tasks: [apply_chart_settings, install_charts]

- name: Apply manifests
  hosts: first_control_plane
  quiet: true
  tasks: [apply_manifests]
