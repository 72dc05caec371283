"""Real Vagrant with vagrant-libvirt, without KVM. The machines reach only the sandbox's mirror."""

from contextlib import contextmanager
from pathlib import Path

from computer import isolated_computer
from running import eventually

from provision.machines.computer import write_tree
from provision.machines.sandbox.switch import MIRROR_ADDRESS

NAME = "test-libvirt"
PORT = 8000
SITE_URL = f"http://127.0.0.1:{PORT}"

# Vagrant lays the file in its home under every project's own, so those are run as they are.
HOME_VAGRANTFILE = """
Vagrant.configure("2") do |config|
  config.vm.provider "libvirt" do |libvirt, override|
    libvirt.driver = "qemu"
    libvirt.cpu_mode = "custom"
    libvirt.cpu_model = "Nehalem"
    libvirt.graphics_type = "none"
    libvirt.random model: "random"
    override.vm.boot_timeout = 1800
  end
end
"""


@contextmanager
def libvirt_provider(home, site):
    """`site` is a folder, which the computer finds at SITE_URL."""
    with isolated_computer(NAME, home) as computer:
        write_tree(home, {"Vagrantfile": HOME_VAGRANTFILE})
        variables = {"HOME": home / "libvirt", "SITE": site, "PORT": PORT, "MIRROR": MIRROR_ADDRESS}
        script = Path(__file__).parent / "libvirt/daemon.sh"
        parent = computer.start_daemon(script, **{name: str(value) for name, value in variables.items()})
        daemon = eventually(lambda: Path(f"/proc/{parent}/task/{parent}/children").read_text().strip())
        eventually(Path(f"/proc/{daemon}/root/run/libvirt/libvirt-sock").exists)
        computer.enter = ("nsenter", f"--target={daemon}", "--net", "--mount", "--pid")
        yield computer
