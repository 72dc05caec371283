"""Three bare sandbox nodes, and the files with which somebody without provision would build on them."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml

from provision import Lab
from provision.inventory.settings import Inventory
from provision.lab.loading import load_inventory
from provision.machines import provider_of
from provision.machines.computer import STATE, architecture, run, write_tree
from provision.machines.mirror.repositories import sign
from provision.model.documents import Document, merged
from provision.model.fields import Mirrors
from provision.model.upstream import SANDBOX_MIRROR

_SERIES, _KUBERNETES, _PAUSE = "1.34", "1.34.3", "registry.k8s.io/pause:3.10.1"
_NAME, _LINE = "bench-speed", "50mbit"
_INVENTORY = f"""\
machines: sandbox
sandbox: {{packages: [python3, python3-apt, python3-debian, apt-transport-https]}}
cluster: {{name: {_NAME}, kubernetes: {_KUBERNETES}, cni: bridge}}
control_planes: [cp1]
workers: [w1, w2]
"""
_CONTAINERD = f"""\
version = 2

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{_PAUSE}"
restrict_oom_score_adj = true
cni.bin_dir = "/opt/cni/bin"
registry.config_path = "/etc/containerd/certs.d"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.SystemdCgroup = true
"""
_IPAM = {"type": "host-local", "ranges": [[{"subnet": "POD_RANGE"}]]}
_BRIDGE = {"type": "bridge", "bridge": "cni0", "isDefaultGateway": True, "hairpinMode": True, "ipam": _IPAM}
_PORTS = {"type": "portmap", "capabilities": {"portMappings": True}}


@contextmanager
def bare_machines(folder: Path) -> Iterator[Lab]:
    """The folder gets `sandbox.yml`, and `inventory.yml`, in which they are machines like any other."""
    path = folder / "sandbox.yml"
    path.write_text(_INVENTORY)
    sandbox = Lab.load(path)
    sandbox.sandbox_down()  # A killed run may have left it.
    try:
        sandbox.sandbox_up()
        _write_files(folder, _located(folder))
        yield Lab.load(folder / "inventory.yml")
    finally:
        sandbox.sandbox_down()


def behind_one_line(folder: Path) -> None:
    """Make the nodes afresh. They and this computer then reach the mirror at one address, over one slow link."""
    sandbox = Lab.load(folder / "sandbox.yml")
    sandbox.sandbox_down("all")
    sandbox.sandbox_up()
    found = _located(folder)
    mirrors = found.mirrors.model_dump_json().replace(SANDBOX_MIRROR, str(found.local_mirror))
    _write_files(folder, found.model_copy(update={"mirrors": Mirrors.model_validate_json(mirrors), "cache": True}))
    sandbox.exec("all", f"sed -i s/{SANDBOX_MIRROR}/{found.local_mirror}/ /etc/apt/sources.list")
    # The peer lists Docker's repository, whichever package it is asked for.
    docker = STATE / _NAME / "mirror/files/docker/dists/trixie"
    write_tree(docker, {f"stable/binary-{architecture()}/Packages": ""})
    sign(docker)
    run(
        "tc",
        "-n",
        f"provision-{_NAME}",
        *f"qdisc replace dev lab root tbf rate {_LINE} burst 64kb latency 200ms".split(),
    )


def _located(folder: Path) -> Inventory:
    written = load_inventory(folder / "sandbox.yml", {})
    return provider_of(written, print).located(written.hosts)


def _write_files(folder: Path, found: Inventory) -> None:
    repository = f"{found.mirrors.packages}/core:/stable:/v{_SERIES}/deb/"
    hosts = {host.name: {"node_ip": host.address} for host in found.hosts}
    variables = {"mirror": found.mirrors.packages, "repository": repository, "files": str(folder)}
    files = {
        "inventory.yml": json.dumps(_own_machines(found)),
        "ssh_config": _ssh_config(folder, found),
        "settings.env": f"REPOSITORY={repository}\n",
        "ansible.yml": json.dumps({"all": {"hosts": hosts, "vars": variables}}),
        "containerd.toml": _CONTAINERD,
        "hosts.toml": f'[host."{found.mirrors.registries["registry.k8s.io"]}"]\ncapabilities = ["pull", "resolve"]\n',
        "kubeadm.yaml": _kubeadm_config(found),
        "bridge.conflist": json.dumps({"cniVersion": "0.4.0", "name": "pods", "plugins": [_BRIDGE, _PORTS]}),
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    shutil.copy(found.manifests[0], folder / "coredns.yml")


def _own_machines(found: Inventory) -> Document:
    """So that provision, like the others, spends no time on the sandbox itself."""
    first = found.hosts[0]
    return {
        "cluster": yaml.safe_load(_INVENTORY)["cluster"] | ({"kubernetes": _SERIES} if found.cache else {}),
        "ssh": {"user": first.user, "key": str(first.key), "known_hosts": str(first.known_hosts)},
        "control_planes": {host.name: host.address for host in found.control_planes},
        "workers": {host.name: host.address for host in found.workers},
        "cache": bool(found.cache),  # As in the sandbox, where the mirror is on this machine.
        "mirrors": found.mirrors.model_dump(),
        "kubeadm": found.kubeadm,
        "manifests": found.manifests,
    }


def _ssh_config(folder: Path, found: Inventory) -> str:
    first = found.hosts[0]
    return "".join(f"Host {host.name}\n  HostName {host.address}\n" for host in found.hosts) + (
        f"Host *\n  User {first.user}\n  IdentityFile {first.key}\n  UserKnownHostsFile {first.known_hosts}\n"
        f"  BatchMode yes\n  ControlMaster auto\n  ControlPersist 10m\n  ControlPath {folder}/%n.ssh\n"
    )


def _kubeadm_config(found: Inventory) -> str:
    """Stock, but for what any cluster in the sandbox needs."""
    kubeadm = {"apiVersion": "kubeadm.k8s.io/v1beta4"}
    documents: dict[str, Document] = {
        "InitConfiguration": {**kubeadm, "localAPIEndpoint": {"advertiseAddress": found.hosts[0].address}},
        "ClusterConfiguration": {
            **kubeadm,
            "kubernetesVersion": f"v{_KUBERNETES}",
            "networking": {"podSubnet": "10.244.0.0/16"},
        },
        "KubeletConfiguration": {"apiVersion": "kubelet.config.k8s.io/v1beta1"},
        "KubeProxyConfiguration": {"apiVersion": "kubeproxy.config.k8s.io/v1alpha1"},
    }
    needed = {str(kind): settings for kind, settings in found.kubeadm.items()}
    return yaml.safe_dump_all(merged({**stock, "kind": kind}, needed[kind]) for kind, stock in documents.items())
