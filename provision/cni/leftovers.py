"""What any pod network has left on a host that is in no cluster, each with the command that removes it."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import IPv4Network

from provision.cni.base import matches
from provision.cni.configs import HIDDEN_BY_CILIUM, cni_configs
from provision.cni.footprints import FOOTPRINTS, every, is_cni_link, is_cni_route, network_of
from provision.cni.iptables import stale_rules
from provision.cni.networks import bridge
from provision.cni.networks.flannel import SUBNET_FILE
from provision.model.host_facts import HostFacts, Route


@dataclass(frozen=True)
class Leftover:
    what: str
    removal: str
    """A line of shell. `remove` is a function that deletes a path, and never goes through a mount."""


def leftovers(host: HostFacts) -> list[Leftover]:
    """In an order in which they can be removed: what refers to a thing comes before it."""
    return [
        *_service(host),
        *_rules(host),
        *_routing(host),
        *_links(host),
        *_paths(host),
        *_configs(host),
    ]


def _run(what: str, *command: object) -> Leftover:
    return Leftover(what, shlex.join(map(str, command)))


def _service(host: HostFacts) -> Iterator[Leftover]:
    service = host.service(bridge.SERVICE)
    if service.active or service.enabled or bridge.UNIT in host.network_state.paths:
        yield Leftover(f"service {bridge.SERVICE}", bridge.REMOVE)


def _rules(host: HostFacts) -> Iterator[Leftover]:
    state = host.network_state
    others = {config.network for config in cni_configs(host) if not config.owner}
    for program, saved in state.iptables.items():
        for stale in stale_rules(saved, others):
            what = f"{program} {stale.table}: {', '.join((stale.chains or stale.rules)[:3])}"
            yield Leftover(what, f"printf '%s\\n' {shlex.quote(stale.removal)} | {program}-restore --wait --noflush")
    for table in state.nft_tables:
        if matches(table.split()[-1], every("nft_tables")):
            yield _run(f"nftables table {table}", "nft", "delete", "table", *table.split())
    if ipsets := [name for name in state.ipsets if matches(name, every("ipsets"))]:
        # All are emptied first, since one set may list another.
        steps = [shlex.join(("ipset", verb, name)) for verb in ("flush", "destroy") for name in ipsets]
        yield Leftover(f"ipsets {', '.join(ipsets)}", "; ".join(steps))


def _routing(host: HostFacts) -> Iterator[Leftover]:
    rules = host.network_state.ip_rules
    # Cilium's table numbers are ones that people use too, so they count only where Cilium has been.
    had_cilium = "cilium" in _networks_seen(host)
    tables = [table for table in every("route_tables") if had_cilium and not _is_the_users(host, table)]
    for priority, table in rules:
        if table in tables:
            yield _run(f"ip rule {priority} to table {table}", "ip", "rule", "del", "pref", priority, "table", table)
    if had_cilium and (100, "local") in rules:
        # Without a rule for the local table, even for a moment, the host would drop off the network.
        restore = "" if (0, "local") in rules else "ip rule add pref 0 table local && "
        yield Leftover("ip rule 100 to table local", f"{restore}ip rule del pref 100 table local")
    had_calico = _had_calico(host)
    flannel = re.search(r"FLANNEL_NETWORK=([\d./]+)", host.files.get(SUBNET_FILE, ""))
    for route in host.routes:
        if is_cni_link(host, route.link) and route.link != "tunl0":
            continue  # It goes with its link.
        if (route.protocol == "bird" or route.link == "tunl0") and not (had_calico and route.network.prefixlen):
            continue
        from_flannel = flannel and _is_share_of(route, IPv4Network(flannel[1], strict=False))
        if is_cni_route(host, route) or from_flannel or route.table in tables:
            via = ("via", route.via) if route.via else ()
            selector = ("table", route.table, "exact", route.network, *via)
            yield _run(f"route {route.network}", "ip", "-4", "route", "flush", *selector)


def _had_calico(host: HostFacts) -> bool:
    """People use BIRD and IPIP tunnels too, so those count only beside something that is surely Calico's."""
    has_block = any(r.protocol == "bird" and r.network.prefixlen == 26 and r.link in (None, "lo") for r in host.routes)
    return has_block or "calico" in _networks_seen(host)


def _networks_seen(host: HostFacts) -> set[str | None]:
    state = host.network_state
    chains = re.findall(r"(?m)^:(\S+)", "\n".join(state.iptables.values()))
    traces = {"paths": state.paths, "ipsets": state.ipsets, "chains": chains}
    return {
        *(network_of(link) for link in host.links.values() if link.name != "tunl0"),
        *(config.owner for config in cni_configs(host)),
        *(
            network
            for network, f in FOOTPRINTS.items()
            for kind, names in traces.items()
            if any(matches(n, getattr(f, kind)) for n in names)
        ),
    }


def _is_the_users(host: HostFacts, table: str) -> bool:
    return any(r.table == table and r.link not in (None, "lo") and not is_cni_link(host, r.link) for r in host.routes)


def _is_share_of(route: Route, pod_cidr: IPv4Network) -> bool:
    """Flannel's host-gw routes sit on the real card, unmarked."""
    return route.via is not None and route.network != pod_cidr and route.network.subnet_of(pod_cidr)


def _links(host: HostFacts) -> Iterator[Leftover]:
    for name in host.network_state.idle_namespaces:  # One with a process in it is some other runtime's.
        yield _run(f"network namespace {name}", "ip", "netns", "delete", name)
    for link in host.links.values():
        if link.name == "tunl0":  # The kernel keeps this one while its module is loaded.
            if link.addresses and _had_calico(host):
                yield _run("the address of tunl0", "ip", "address", "flush", "dev", "tunl0")
        elif is_cni_link(host, link.name):
            name = shlex.quote(link.name)
            yield Leftover(f"link {link.name}", f"[ ! -e /sys/class/net/{name} ] || ip link delete {name}")


def _paths(host: HostFacts) -> Iterator[Leftover]:
    mounts = host.network_state.mounts
    for mount in mounts:
        if matches(mount, every("mounts")):
            yield _run(f"mount {mount}", "umount", "--lazy", mount)
    for path in host.network_state.paths:
        yield _run(path, "remove", path)


def holds_a_mount(host: HostFacts, leftover: Leftover) -> bool:
    """Somebody's mount keeps this path in being. Everything around the mount has been removed."""
    return any(f"{mount}/".startswith(f"{leftover.what}/") for mount in host.network_state.mounts)


def _configs(host: HostFacts) -> Iterator[Leftover]:
    for config in cni_configs(host):
        if config.owner:
            yield _run(config.path, "rm", "-f", config.path)
        elif config.is_hidden and (own_name := config.path.removesuffix(HIDDEN_BY_CILIUM)) not in host.files:
            yield _run(f"{config.path}, which Cilium renamed", "mv", config.path, own_name)
