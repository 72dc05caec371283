"""Which save a restore brings back, and which programs it has to install."""

from collections.abc import Iterable, Iterator

from provision.decide.teardown import all_saves, etcd_beyond
from provision.inventory.settings import Inventory
from provision.model.errors import InputError
from provision.model.host_facts import HostFacts
from provision.model.records import Save
from provision.model.snapshot import Snapshot
from provision.model.version import Version


def save_to_restore(inventory: Inventory, snapshot: Snapshot, name: str | None) -> Save:
    """The save of that name, or else the one from the last reset, if these hosts can take it back."""
    saves = all_saves(snapshot)
    if not name and (unfinished := snapshot.hosts[inventory.lead.name].unfinished_restore):
        name = unfinished.name
    candidates = [save for save in saves if (save.name == name if name else save.kind == "auto")]
    if not candidates:
        listed = "".join(
            f"\n{s.name}: {s.created:%Y-%m-%d %H:%M} UTC, Kubernetes {s.kubernetes}, {s.cni}" for s in saves
        )
        missing = f"There is no save named {name}." if name else "There is no reset to undo."
        raise InputError(f"{missing} The hosts have {'these saves:' if saves else 'no saves.'}{listed}")
    save = candidates[-1]
    refuse_restore(save, member_misfit(save, inventory))
    refuse_restore(save, [*_misfits(save, inventory, snapshot), *address_misfits(save, snapshot)])
    return save


def refuse_restore(save: Save, problems: Iterable[str]) -> None:
    if problems := list(problems):
        raise InputError("\n".join([f"The save {save.name} cannot be restored here.", *problems]))


def member_misfit(save: Save, inventory: Inventory) -> Iterator[str]:
    if set(names := [host.name for host in inventory.nodes]) != set(save.nodes):
        yield f"Its members are {', '.join(save.nodes)}, and the inventory's are {', '.join(names)}."


def address_misfits(save: Save, snapshot: Snapshot) -> Iterator[str]:
    for name, saved in save.nodes.items():
        addresses = [interface.ip for link in snapshot.hosts[name].links.values() for interface in link.addresses]
        if saved.node_ip and saved.node_ip not in addresses:
            yield f"{name} had the address {saved.node_ip}, and no longer has."


def _misfits(save: Save, inventory: Inventory, snapshot: Snapshot) -> Iterator[str]:
    names = [host.name for host in inventory.nodes]
    if running := [member.name for member in etcd_beyond(names, snapshot) if member.healthy]:
        yield f"etcd runs on {', '.join(running)} too, and would undo it. First take that out with `provision remove`."
    if not save.nodes[names[0]].etcd_directory:
        yield f"It holds no etcd from {names[0]}."
    version = save.nodes[names[0]].kubelet
    for name, saved in save.nodes.items():
        host = snapshot.hosts[name]
        installed = host.programs.get("kubelet")
        if save not in host.saves:
            yield f"{name} does not have its part of the save."
        # A worker may have caught up with its control plane.
        elif not host.has_replaceable_kubernetes and str(installed) not in (saved.kubelet, version):
            yield (
                f"It is of version {version}, and {name} has {installed or 'none'}, which is not from packages. "
                f"First install {version} the way that one was installed."
            )


def programs_to_restore(host: HostFacts, save: Save) -> dict[Version, list[str]]:
    """The programs to install again, by their saved version. A save of version 1 records only the kubelet's."""
    node = save.nodes[host.name]
    needed: dict[Version, list[str]] = {}
    for name, saved in (("kubelet", node.kubelet), ("kubeadm", node.kubeadm), ("kubectl", node.kubectl)):
        version = suitable = Version.find(saved or "")
        if save.version == 1 and not version and (version := Version.find(node.kubelet or "")):
            suitable = version.without_patch
        if version and suitable and not suitable.accepts(host.programs.get(name)):
            needed.setdefault(version, []).append(name)
    return needed if host.has_replaceable_kubernetes else {}


def crio_to_restore(host: HostFacts, save: Save) -> Version | None:
    """The version of Kubernetes that the host's CRI-O has to be for."""
    node = save.nodes[host.name]
    runs_crio = (node.runtime or host.crictl_runtime) == "cri-o"
    return Version.find(node.kubelet or "") if runs_crio and host.has_replaceable_crio else None
