site_name: provision
site_description: Build a kubeadm lab cluster, prove that it works, and diagnose it
strict: true
use_directory_urls: false  # So that the built pages open from a folder too.

theme:
  name: readthedocs
  highlightjs: false  # It would be fetched from another site.

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Guides:
      - guides/students.md
      - guides/instructors.md
      - guides/build.md
      - guides/everyday.md
      - guides/diagnose.md
      - guides/restore.md
      - guides/change.md
      - guides/install.md
      - guides/homelab.md
      - guides/exercises.md
      - guides/write-an-exercise.md
      - guides/offline.md
      - guides/playbook.md
      - guides/existing.md
  - Reference:
      - reference/glossary.md
      - Commands: reference/commands.md
      - reference/everyday.md
      - reference/output.md
      - reference/inventory.md
      - Inventory keys: reference/keys.md
      - reference/ansible.md
      - reference/playbooks.md
      - reference/ansible-playbooks.md
      - Tasks: reference/tasks.md
      - reference/library.md
      - reference/vagrant.md
      - reference/sandbox.md
      - reference/systems.md
      - reference/up.md
      - reference/stock.md
      - reference/packages.md
      - reference/downloads.md
      - reference/networks.md
      - reference/addons.md
      - reference/charts.md
      - reference/control-planes.md
      - reference/changing.md
      - reference/rebuilds.md
      - reference/doctor.md
      - reference/codes.md
      - reference/exercises.md
      - List of exercises: reference/exercise-list.md
      - reference/reliability.md
  - Development:
      - development/architecture.md
      - development/extending.md
      - development/formats.md
      - development/testing.md
      - development/upstream.md
      - development/benchmark.md
      - development/manual.md
