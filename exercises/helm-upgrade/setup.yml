- hosts: "{{ control_plane }}"
  tasks:
    - copy: {src: chart, dest: /opt/exercise-helm/}
    - helm:
        name: site
        chart: chart
        namespace: "{{ namespace }}"
        values: {page: "{{ slogan }}"}
