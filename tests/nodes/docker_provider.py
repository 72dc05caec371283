"""Real Vagrant with its Docker provider. The machines are sandbox disks, and reach only the sandbox's mirror."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

from computer import isolated_computer
from running import eventually

from provision.files.package import script_in
from provision.machines.computer import CACHE, STATE, building, write_tree
from provision.machines.mirror.debian import NEWEST
from provision.machines.mirror.repositories import DEBIAN
from provision.machines.sandbox.container import runtime_config
from provision.machines.sandbox.switch import MIRROR_ADDRESS
from provision.model.hosts import Host, Role
from provision.model.upstream import SANDBOX_MIRROR

NAME = "test-vagrant"
CGROUP = f"provision-{NAME}@docker"
PRIVATE = "172.29.56"
PROGRAMS = CACHE / "docker"
SCRIPTS = Path(__file__).parent / "docker"

_TOO_NEW = ("CAP_PERFMON", "CAP_BPF", "CAP_CHECKPOINT_RESTORE")  # For this Docker.

# Vagrant lays the file in its home under every project's own, so those are run as they are.
HOME_VAGRANTFILE = """
require "json"
Vagrant.configure("2") do |config|
  config.vm.provider "docker" do |docker, override|
    override.vm.box = nil
    override.vm.synced_folder ".", "/vagrant", disabled: true
    docker.image = "node"
    docker.has_ssh = true
    docker.cmd, docker.create_args = JSON.parse(File.read(File.join(__dir__, "container.json")))
    # Machines that boot at once would all take 2222, so Docker picks the ports. With none, SSH goes as under libvirt.
    override.vm.network "forwarded_port", id: "ssh", guest: 22, host: 2222, disabled: true
    docker.create_args += ["--publish=127.0.0.1::22"] unless ENV["NO_FORWARDED_PORT"]
  end
end
"""


@contextmanager
def docker_provider(home):
    with isolated_computer(NAME, home) as computer:
        computer.environment |= {
            "PATH": f"{_programs()}:{computer.environment['PATH']}",
            "DOCKER_HOST": f"unix://{STATE / NAME}/docker.sock",
            "DOCKER_CONFIG": str(home / "docker"),
            "VAGRANT_DEFAULT_PROVIDER": "docker",
        }
        computer.route_back("172.16.0.0/12")
        _start_daemon(computer)
        _import_disk(computer, home)
        write_tree(home, {"Vagrantfile": HOME_VAGRANTFILE, "container.json": json.dumps(_container(home))})
        yield computer


def _programs():
    """Unpacked and not installed, since installing Docker starts a daemon that rewrites the firewall."""
    if not PROGRAMS.exists():
        with building(PROGRAMS) as folder:
            unpack = "apt-get download docker.io containerd && for deb in *.deb; do dpkg-deb -x $deb .; rm $deb; done"
            subprocess.run(unpack, shell=True, cwd=folder, check=True)
    return f"{PROGRAMS}/usr/bin:{PROGRAMS}/usr/sbin"


def _start_daemon(computer):
    environment = computer.environment
    computer.start_daemon(SCRIPTS / "daemon.sh", CGROUP=CGROUP)
    eventually(lambda: subprocess.run(["docker", "version"], env=environment, capture_output=True).returncode == 0, 60)


def _import_disk(computer, home):
    (key,) = Path("/usr/share").glob("rubygems-integration/all/gems/vagrant-*/keys/vagrant.pub")
    files = {
        "etc/apt/sources.list": f"deb http://{SANDBOX_MIRROR}/debian ./\n",
        "etc/apt/trusted.gpg.d/sandbox.asc": (DEBIAN / "Release.key").read_text(),
        "usr/local/lib/sandbox-init": script_in("machines.sandbox", "init.sh"),
        "usr/local/lib/vagrant-boot": (SCRIPTS / "boot.sh").read_text(),
        "usr/local/lib/vagrant.pub": key.read_text(),
    }
    write_tree(home / "disk", files)
    both = 'tar -c --numeric-owner --exclude ./etc/apt/sources.list -C "$0" . "$@" | docker import - node'
    computer.run(home, "sh", "-c", both, NEWEST.disk, "-C", home / "disk", *files)


def _container(home):
    """The command and the options that give a container the same fences as a sandbox node."""
    config = runtime_config(Host(name="node", role=Role.WORKER), home, CGROUP, 0)
    (home / "seccomp.json").write_text(json.dumps(config["linux"]["seccomp"]))
    options = [
        *(f"--cap-add={name}" for name in config["process"]["capabilities"]["bounding"] if name not in _TOO_NEW),
        *(f"--security-opt={option}" for option in ("systempaths=unconfined", f"seccomp={home}/seccomp.json")),
        *("--cgroupns=private", "--device-cgroup-rule=a *:* rwm", "--stop-signal=SIGRTMIN+3"),
        *("--tmpfs=/run:exec", "--volume=/var", "--env=container=docker", f"--env=MIRROR={MIRROR_ADDRESS}"),
    ]
    return ["sh", "/usr/local/lib/vagrant-boot", *config["process"]["args"][2:]], options
