- hosts: "{{ control_plane }}"
  tasks:
    - name: client gets the page of inventory
      check:
        run: |
          in_pod {{ namespace }} app=client 'timeout 2 wget -qO- http://stock:{{ port }} 2> /dev/null || echo no answer'
        expect: "inventory"
    - name: Neither Deployment is changed
      check:
        run: |
          now=$(kubectl -n {{ namespace }} get deployments client inventory -o jsonpath='{..template.spec} {..template.metadata.labels}')
          if [ "$now" = "$(cat {{ stash }}/before)" ]; then echo unchanged; else echo changed; fi
        expect: "unchanged"
        weight: 0
