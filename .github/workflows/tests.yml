name: Tests

on:
  push:
  pull_request:

permissions:
  contents: read

concurrency:
  group: tests-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  # The runner's Docker sets the FORWARD policy to DROP. That stays: the sandbox's bridges are in a network namespace
  # of their own, and the runner forwards nothing for them.
  suite:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    env:
      PROVISION_TEST_BUILDS: /var/tmp/provision-builds
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0 # One test has pip clone the checkout.
          persist-credentials: false
      - name: Make room on the disk
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - name: Install provision
        run: make .venv/installed
      - name: Fetch the images of Calico and Flannel
        run: |
          mkdir -p "$PROVISION_TEST_BUILDS/images"
          .venv/bin/python - > "$RUNNER_TEMP/images" << 'EOF'
          from provision.cni.networks import NETWORKS
          from provision.files.manifests import read_component
          from provision.model.objects import images_of
          from provision.model.upstream import NEWEST_IN_SANDBOX, release_for

          for component in (release_for(NETWORKS[name].releases, NEWEST_IN_SANDBOX) for name in ("calico", "flannel")):
              print(*images_of(read_component(component)), sep="\n")
          EOF
          while read -r image; do
            skopeo copy --retry-times 3 "docker://$image" \
              "docker-archive:$PROVISION_TEST_BUILDS/images/${image//[\/:]/-}.tar:$image"
          done < "$RUNNER_TEMP/images"
      - name: Fetch containerd 2.2 and crictl
        run: |
          cd "$RUNNER_TEMP"
          containerd=containerd-static-2.2.1-linux-amd64.tar.gz crictl=crictl-v1.34.0-linux-amd64.tar.gz
          curl -fsSL --retry 3 --remote-name-all \
            "https://github.com/containerd/containerd/releases/download/v2.2.1/$containerd"{,.sha256sum} \
            "https://github.com/kubernetes-sigs/cri-tools/releases/download/v1.34.0/$crictl"{,.sha256}
          sha256sum --check "$containerd.sha256sum"
          echo "$(cut -c -64 "$crictl.sha256")  $crictl" | sha256sum --check
          mkdir "$PROVISION_TEST_BUILDS/containerd-2.2"
          tar -xzf "$containerd" -C "$PROVISION_TEST_BUILDS/containerd-2.2" --strip-components 1
          tar -xzf "$crictl" -C "$PROVISION_TEST_BUILDS/containerd-2.2"
      - name: Lint and test
        env:
          # Ubuntu 24.04 has no vagrant package, so those tests have the other job.
          PYTEST_ARGS: -m 'not long and not needs_vagrant' --junitxml=results.xml
        run: |
          # The tests run as root, and the checkout is the runner's.
          sudo git config --system --add safe.directory "$GITHUB_WORKSPACE/.git"
          sudo --preserve-env=CI,PYTEST_ARGS,PROVISION_TEST_BUILDS .ci/run
      - name: No test was skipped
        run: grep -q ' skipped="0"' results.xml

  vagrant:
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 30
    steps:
      - name: Install Debian's Vagrant
        run: |
          apt-get update
          apt-get install --yes --no-install-recommends ca-certificates git make openssh-client python3-venv vagrant
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Test
        run: |
          make .venv/installed
          .venv/bin/pytest -m 'needs_vagrant and not long' --junitxml=results.xml
      - name: No test was skipped
        run: grep -q ' skipped="0"' results.xml
