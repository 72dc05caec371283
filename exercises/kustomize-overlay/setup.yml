- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        install -d -m 777 /opt/exercise-kustomize /opt/exercise-kustomize/base /opt/exercise-kustomize/overlay; cd /opt/exercise-kustomize/base
        echo 'resources: [web.yaml]' > kustomization.yaml
        kubectl create deployment web --image {{ image }} --dry-run=client -o yaml -- httpd -f -p 8080 > web.yaml
        cat * > {{ stash }}/base
