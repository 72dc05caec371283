"""Take Kubernetes and every pod network's leftovers off a host, and check that they are gone."""

import shlex
from collections.abc import Callable, Iterator
from dataclasses import replace

from provision.cni.configs import PLACEHOLDER, PLACEHOLDER_TEXT, cni_configs
from provision.cni.footprints import STATE_PATHS
from provision.cni.leftovers import holds_a_mount, leftovers
from provision.decide.teardown import at_stake
from provision.engine.task import task
from provision.files.package import script_in
from provision.model.change import Change, Later
from provision.model.host_facts import HostFacts, Kubernetes
from provision.model.paths import RESET_CONFIG
from provision.model.runtimes import SERVICES, SOCKETS
from provision.model.scripts import subshell
from provision.model.snapshot import Snapshot
from provision.model.spec import Teardown
from provision.tasks.cluster.pod_network import set_aside_shadows

_SHOW_LEFTOVERS = (
    "links",
    "iptables-",
    "ip6tables-",
    "nft_tables",
    "ipsets",
    "ip_rules",
    "idle_namespaces",
    "paths",
    "/etc/cni",
)
# Stopping their service leaves their pods running. Their own scripts for that also flush other programs' rules.
_KILL_THEIR_PODS = """\
for shim in $(pgrep -f 'containerd-shim.* -address /run/(k3s|k0s)/'); do
    pkill -9 -P $shim; kill -9 $shim
done || true"""


@task
def reset_node(host: HostFacts, teardown: Teardown) -> Iterator[Change]:
    """kubeadm reset leaves the pod network's files, links, routes and rules, and those break the next cluster."""
    doomed = host.name in teardown.hosts
    if doomed:
        yield from _stop_others(host)
        yield _kubeadm_reset(host)
    if doomed or (not at_stake(host) and _remaining(host)):
        yield Change(
            Later("what is left", lambda now: _removal(now.hosts[host.name])),
            "remove what pod networks left",
            confirm=lambda now: _complaint(now.hosts[host.name]),
            predict=_after(host.name, _cleaned),
            by_hand=subshell(_removal(host)),
            outdates="state",
        )


@task
def set_aside_foreign_configs(host: HostFacts) -> Iterator[Change]:
    """Another program's CNI config must not sort before the next pod network's."""
    if not at_stake(host):
        yield from set_aside_shadows(host)


def _stop_others(host: HostFacts) -> Iterator[Change]:
    """Another Kubernetes holds the ports that kubeadm needs. It is stopped, and its data is kept."""
    for other in host.kubernetes.others:
        if other.startswith("/"):
            note = f"{host.name}: the data in {other} is now in {other}.set-aside."
            yield Change(f"mv -T --backup=numbered {other} {other}.set-aside", f"set aside {other}", note=note)
        elif "microk8s" in other:
            yield Change("snap stop --disable microk8s", "stop microk8s")
        else:
            yield Change(f"systemctl disable --now {other}\n{_KILL_THEIR_PODS}", f"stop {other}")


def _kubeadm_reset(host: HostFacts) -> Change:
    control_plane, runtime = host.kubernetes.control_plane, host.kubernetes.runtime
    if runtime == "containerd" and not host.kubernetes.joined:  # kubeadm may not have come to the kubelet's files.
        runtime = host.crictl_runtime or runtime
    settings = {
        "CRI_SOCKET": SOCKETS[runtime],
        "RUNTIME_SERVICES": " ".join(SERVICES[runtime]),
        "FIRST_CONFIG": RESET_CONFIG,
        "PLACEHOLDER_TEXT": PLACEHOLDER_TEXT,
        "ETCD_DIRECTORY": control_plane.etcd_directory if control_plane else "/var/lib/etcd",
    }
    return Change(
        script_in("tasks.cluster", "remove.sh", "reset.sh", **settings),
        "kubeadm reset",
        why="This DESTROYS the node's part of the cluster that is there now, without asking.",
        predict=_after(host.name, lambda facts: replace(facts, kubernetes=Kubernetes())),
        outdates="nothing",  # The cleaning goes by what was there before, and then by whatever it missed.
    )


def _remaining(host: HostFacts) -> list[str]:
    return [leftover.what for leftover in leftovers(host) if not holds_a_mount(host, leftover)]


def _removal(host: HostFacts) -> str:
    # One that fails must not stop the rest: the facts afterwards are the judge.
    lines = ["set +e", *(leftover.removal for leftover in leftovers(host)), f"rm -f {shlex.quote(PLACEHOLDER)}"]
    tidy = "rmdir /var/lib/cni/networks /var/lib/cni/results 2> /dev/null"
    return "\n".join([script_in("tasks.cluster", "remove.sh"), *lines, tidy, "true"])


def _complaint(host: HostFacts) -> str:
    unread = [f"{name}, which cannot be read" for name in host.unknown if name.startswith(_SHOW_LEFTOVERS)]
    left = [*at_stake(host), *_remaining(host), *unread]
    return "\n".join(["these remain after cleaning:", *(f"- {what}" for what in left)]) if left else ""


def _after(name: str, change: Callable[[HostFacts], HostFacts]) -> Callable[[Snapshot], Snapshot]:
    def predict(snapshot: Snapshot) -> Snapshot:
        hosts = {**snapshot.hosts, name: change(snapshot.hosts[name])}
        alive = any(host.kubernetes.control_plane for host in hosts.values())
        return replace(snapshot, hosts=hosts, cluster=snapshot.cluster if alive else None)

    return predict


def _cleaned(host: HostFacts) -> HostFacts:
    gone = {PLACEHOLDER, *STATE_PATHS, *(config.path for config in cni_configs(host) if config.owner)}
    return replace(
        host,
        files={path: text for path, text in host.files.items() if path not in gone},
        digests={path: text for path, text in host.digests.items() if path not in gone},
    )
