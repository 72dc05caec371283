- hosts: "{{ control_plane }}"
  tasks:
    - name: With --revision, kubectl rollout history shows which one has that release
      shell: |
        kubectl -n {{ namespace }} rollout undo deployment web --to-revision {{ wanted + 1 }}
