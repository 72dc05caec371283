"""What a reset would destroy, and the save that comes before it."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from provision.decide.existing import Existing, existing_cluster
from provision.decide.refusals import refuse_rootless
from provision.inventory.settings import Inventory
from provision.model.change import digest
from provision.model.errors import ClusterError, InputError
from provision.model.fields import Name
from provision.model.host_facts import HostFacts
from provision.model.records import Save, SavedNode
from provision.model.snapshot import EtcdMember, Snapshot
from provision.model.spec import Teardown

_AUTOMATIC_SAVES_KEPT = 3
_SHOW_CLUSTER_STATE = ("cluster_state", "other_kubernetes", "digests", "admin", "mounts")


def at_stake(host: HostFacts) -> list[str]:
    """What nobody may reset on this host without consent. A pod network's leftovers are not among it."""
    kubernetes = host.kubernetes
    found = {
        "a node's identity (kubelet.conf)": kubernetes.joined,
        "certificates or static pods in /etc/kubernetes": kubernetes.has_files and not kubernetes.joined,
        "a cluster's database (etcd)": kubernetes.has_etcd_data,
        f"another Kubernetes ({', '.join(kubernetes.others)})": kubernetes.others,
    }
    unread = [name for name in host.unknown if name in _SHOW_CLUSTER_STATE or name.startswith("/etc/kubernetes")]
    return [what for what, there in found.items() if there] + [f"{name}, which cannot be read" for name in unread]


def plan_teardown(
    inventory: Inventory,
    snapshot: Snapshot,
    hosts: Iterable[str],
    save: bool,
    restore: Save | None = None,
    with_volumes: Sequence[str] = (),
) -> Teardown:
    """`with_volumes` names the hosts whose volumes the restore replaces, which even a reset has left."""
    refuse_rootless(snapshot.hosts.values())
    doomed = tuple(name for name in hosts if at_stake(snapshot.hosts[name]))
    with_data = [name for name in doomed if _has_data(snapshot.hosts[name])]
    if not (save and (with_data or with_volumes)):
        return Teardown(doomed, restore=restore)
    existing = existing_cluster(inventory, snapshot)
    # A half-built cluster is kept too, but apart, so that it never pushes a good save out.
    whole = existing and existing.is_whole and _is_good(inventory, snapshot, with_data)
    kind: Literal["auto", "partial"] = "auto" if whole else "partial"
    earlier = [old.name for old in all_saves(snapshot) if old.kind == kind]
    pushed_out = tuple(name for name in earlier[: 1 - _AUTOMATIC_SAVES_KEPT] if not restore or name != restore.name)
    saved = dict.fromkeys([*with_data, *with_volumes])
    return Teardown(doomed, _new_save(snapshot, existing, saved, kind), pushed_out, restore)


def _is_good(inventory: Inventory, snapshot: Snapshot, with_data: list[str]) -> bool:
    first = snapshot.hosts[inventory.lead.name]
    if first.name not in with_data or first.unfinished_build or first.unfinished_restore:
        return False
    if etcd_beyond(with_data, snapshot):
        return False
    # Members that the last save of this cluster has, and that are empty now, mean a reset that broke off.
    same_cluster = [save for save in all_saves(snapshot) if save.kind == "auto" and save.authority == _authority(first)]
    return not any(
        name in snapshot.hosts and name not in with_data for save in same_cluster[-1:] for name in save.nodes
    )


def etcd_beyond(hosts: Iterable[str], snapshot: Snapshot) -> list[EtcdMember]:
    """Without these members, a copy of the others may never have a quorum."""
    planes = (snapshot.hosts[name].kubernetes.control_plane for name in hosts)
    addresses = {str(plane.address) for plane in planes if plane}
    voters = [member for member in snapshot.etcd if not member.learner]
    return [member for member in voters if member.address not in addresses] if len(voters) > 1 else []


def _authority(host: HostFacts) -> str | None:
    return digest(host.kubernetes.ca_certificate) if host.kubernetes.ca_certificate else None


def named_save(inventory: Inventory, snapshot: Snapshot, name: str) -> Save:
    existing = existing_cluster(inventory, snapshot)
    if not (existing and existing.is_whole):
        first = inventory.lead.name
        raise ClusterError(f"There is no cluster to save: {first} has no finished control plane.", [first])
    if beyond := [member.name for member in etcd_beyond(existing.members, snapshot)]:
        raise InputError(
            f"A save needs all of etcd's members, and would lack {', '.join(beyond)}. "
            "List it in the inventory and run `provision up`, or take it out with `provision remove`."
        )
    return _new_save(snapshot, existing, existing.members, "named", name)


def check_save_name(name: str) -> None:
    try:
        TypeAdapter(Name).validate_python(name)
    except ValidationError:
        raise InputError(f"{name!r} cannot name a save: use up to 63 letters, digits, dots and dashes.") from None
    if re.fullmatch(r"(auto|partial)-\d+", name):
        raise InputError(f"Names like {name} are for the automatic saves. Choose another.")


def all_saves(snapshot: Snapshot) -> list[Save]:
    """Oldest first."""
    saves = sorted((save for host in snapshot.hosts.values() for save in host.saves), key=lambda save: save.number)
    return sorted({save.name: save for save in saves}.values(), key=lambda save: save.number)


def _has_data(host: HostFacts) -> bool:
    return host.kubernetes.has_files or host.kubernetes.has_etcd_data or bool(host.unknown)


def _version(host: HostFacts, program: str) -> str | None:
    return str(version) if (version := host.programs.get(program)) else None


def _is_changing_minor(host: HostFacts) -> bool:
    """An upgrade or a rebuild installs kubeadm before it saves, so one that was cut off has the next one already."""
    kubelet = host.programs.get("kubelet")
    return kubelet is not None and not kubelet.without_patch.accepts(host.programs.get("kubeadm"))


def _new_save(
    snapshot: Snapshot,
    existing: Existing | None,
    hosts: Iterable[str],
    kind: Literal["named", "auto", "partial"],
    name: str | None = None,
) -> Save:
    number = max((save.number for save in all_saves(snapshot)), default=0) + 1
    of_its_kind = (save.name.rpartition("-")[2] for save in all_saves(snapshot) if save.kind == kind)
    name = name or f"{kind}-{max(map(int, of_its_kind), default=0) + 1}"
    nodes = {}
    for host in (snapshot.hosts[each] for each in hosts):
        control_plane = host.kubernetes.control_plane
        if kind != "partial" and control_plane and not (control_plane.has_local_etcd or host.kubernetes.has_etcd_data):
            raise InputError(
                f"{host.name} has no etcd of its own, so it cannot be saved. A reset can do without: --no-save.",
                [host.name],
            )
        directory = control_plane.etcd_directory if control_plane else "/var/lib/etcd"
        member = existing.members.get(host.name) if existing else None
        nodes[host.name] = SavedNode(
            node_ip=member.node_ip if member else host.kubernetes.node_ip,
            kubelet=_version(host, "kubelet"),
            kubeadm=_version(host, "kubelet" if kind != "named" and _is_changing_minor(host) else "kubeadm"),
            kubectl=_version(host, "kubectl"),
            # Without the kubelet's files, only crictl's says which runtime this was.
            runtime=host.kubernetes.runtime if host.kubernetes.joined else host.crictl_runtime,
            holds=tuple(name for name, package in host.packages.items() if package.held),
            has_release_files=host.has_release_files,
            etcd_directory=directory if host.kubernetes.has_etcd_data else None,
        )
    return Save(
        name=name,
        kind=kind,
        number=number,
        created=datetime.now(UTC).replace(microsecond=0),
        kubernetes=str(existing.version) if existing else None,
        cni=existing.cni if existing else None,
        authority=_authority(snapshot.hosts[next(iter(nodes))]),
        nodes=nodes,
    )
