- hosts: "{{ control_plane }}"
  tasks:
    - name: client gets the page of inventory
      check:
        run: |
          kubectl -n {{ namespace }} exec deployment/client -- sh -c 'timeout 2 wget -qO- http://stock:{{ port }} 2> /dev/null || echo no answer'
        expect: "inventory"
    - name: Neither Deployment is changed
      check:
        run: |
          kubectl -n {{ namespace }} get deployments client inventory -o jsonpath='{.items[*].metadata.generation}' |
              sed 's/^1 1$/unchanged/; t; s/.*/changed/'
        expect: "unchanged"
        weight: 0
