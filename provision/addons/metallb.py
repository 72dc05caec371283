"""MetalLB, announcing its addresses by ARP."""

import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network
from typing import Annotated, Any, Self

from pydantic import PlainValidator

from provision.addons.base import Addon, AddonSettings, AddonSetup, AddonTrial
from provision.cni.footprints import is_container_link
from provision.model.documents import Document, dig
from provision.model.errors import InputError
from provision.model.host_facts import HostFacts
from provision.model.objects import container, identity, named, serving_probe
from provision.model.result import Check, Note
from provision.model.snapshot import Workload
from provision.model.upstream import one_file
from provision.remote.kubectl import Kubectl

_NAMESPACE = "metallb-system"
_POOL = "provision"
_RELEASE = one_file(
    "metallb/metallb",
    "0.16.1",
    "config/manifests/metallb-native.yaml",
    "bf25feebb7582ca7df845efd52ffbc2960d6cbf4cfc972f47fded9f788b67f0b",
)
_SIZE = 10
_LEFT_FOR_ROUTERS = 5
_CANDIDATES = 60


@dataclass(frozen=True)
class AddressPool:
    """Addresses for LoadBalancer Services, both ends included."""

    first: IPv4Address
    last: IPv4Address

    @classmethod
    def parse(cls, text: str) -> Self:
        first, dash, last = map(str.strip, text.partition("-"))
        try:
            network = IPv4Network(first, strict=False)
            ends = (IPv4Address(first), IPv4Address(last)) if dash else (network[0], network[-1])
        except ValueError:
            raise ValueError(f"{text!r} is not a pool; write it like 192.168.56.240-192.168.56.249, or auto") from None
        if ends[0] > ends[1]:
            raise ValueError(f"{text} ends before it starts")
        return cls(*ends)

    def __contains__(self, address: IPv4Address) -> bool:
        return self.first <= address <= self.last

    def __str__(self) -> str:
        return f"{self.first}-{self.last}"


def _parsed_pool(value: Any) -> AddressPool | None:
    return None if value is None or str(value).strip().lower() == "auto" else AddressPool.parse(str(value))


class MetalLbSettings(AddonSettings):
    pool: Annotated[AddressPool | None, PlainValidator(_parsed_pool, json_schema_input_type=str | None)] = None
    """The addresses for LoadBalancer Services, as FIRST-LAST or a range. By default, ten that are free."""


class MetalLb(Addon):
    why = "MetalLB gives each LoadBalancer Service an address from a pool, and has one node answer for it."
    releases = (_RELEASE,)
    namespaces = (_NAMESPACE,)
    settings = MetalLbSettings
    ports = (("tcp", 7946), ("udp", 7946))
    reads = "ipaddresspools.metallb.io"
    needs_strict_arp = True  # In IPVS mode every node would otherwise answer for its addresses.

    def owns(self, deployment: Workload) -> bool:
        names = ("metallb-system-controller", "metallb-controller")
        return f"{deployment.namespace}-{deployment.name}".endswith(names)

    def configure(self, objects: list[Document], setup: AddonSetup) -> list[Note]:
        # kubeadm labels control planes as not for load balancers, so one node alone would announce nothing.
        container(named(objects, "DaemonSet", "speaker"), "speaker")["args"].append("--ignore-exclude-lb")
        addresses, notes = _choose_pool(setup)
        if addresses:
            objects.append(_resource("IPAddressPool", {"addresses": addresses, "avoidBuggyIPs": True}))
            objects.append(_resource("L2Advertisement", {"ipAddressPools": [_POOL]}))
        return notes

    def probes(self, name: str, found: Sequence[Document]) -> list[Document] | None:
        if not _our_pool(found):
            return None
        service, pod = serving_probe(name, type="LoadBalancer")
        service["metadata"]["annotations"] = {"metallb.io/address-pool": _POOL}
        return [service, pod]

    def check(self, trial: AddonTrial) -> Check:
        given = dig(trial.get("service", trial.name), "status", "loadBalancer", "ingress", default=[])
        events = trial.events()
        if not given:
            if "no available IPs" in events.get("AllocationFailed", ""):  # Full, which is not broken.
                return Check("load-balancer", True, "MetalLB answers, but its pool has no address left to try")
            return Check(
                "load-balancer", False, f"a LoadBalancer Service gets no address. {trial.last_event()}".strip()
            )
        address = given[0]["ip"]
        # A node reaches the address through its own rules, so that alone would not show that others can.
        if "nodeAssigned" not in events:
            return Check("load-balancer", False, f"no node announces {address}. {trial.last_event()}".strip())
        answer = trial.kubectl.shell.run(f"curl -fsS --max-time 3 {shlex.quote(f'http://{address}/')}", check=False)
        if not answer.ok:
            return Check("load-balancer", False, f"the Service on {address} does not answer: {answer.complaint}")
        return Check("load-balancer", True, f"a LoadBalancer Service is announced, and answers, on {address}")

    def losses(self, kubectl: Kubectl, found: Sequence[Document]) -> Iterator[str]:
        served = [item for item in kubectl.objects("services") if dig(item, "status", "loadBalancer", "ingress")]
        if served:
            yield f"These Services lose their addresses: {', '.join('/'.join(identity(s)[1:]) for s in served)}."
        if _has_other_pools(found):
            yield f"Your own address pools in {_NAMESPACE} are deleted."


METALLB = MetalLb("metallb")


def _resource(kind: str, spec: Document) -> Document:
    metadata = {"name": _POOL, "namespace": _NAMESPACE}
    return {"apiVersion": "metallb.io/v1beta1", "kind": kind, "metadata": metadata, "spec": spec}


def _our_pool(found: Sequence[Document]) -> list[str]:
    return [entry for pool in found if pool["metadata"]["name"] == _POOL for entry in pool["spec"]["addresses"]]


def _has_other_pools(found: Sequence[Document]) -> bool:
    return any(pool["metadata"]["name"] != _POOL for pool in found)


def _choose_pool(setup: AddonSetup) -> tuple[list[str], list[Note]]:
    first, hosts = setup.cluster.first_control_plane, list(setup.snapshot.hosts.values())
    taken = owners(hosts) | ({setup.cluster.local_ip: "this computer's"} if setup.cluster.local_ip else {})
    if isinstance(setup.settings, MetalLbSettings) and (given := setup.settings.pool):
        links = [link for host in hosts for link in host.links.values() if not is_container_link(link)]
        check_pool(given, {a.network: None for link in links for a in link.addresses if not a.is_loopback}, taken)
        return [str(given)], []
    if current := _our_pool(setup.found):  # Its addresses answer by now, and people have bookmarked them.
        return current, []
    if setup.users_own("IPAddressPool") or (_has_other_pools(setup.found) and not setup.rebuilding):
        return [], []
    addresses = candidates(first.network, first.node_ip)
    pool = free_pool(addresses, {*taken, *setup.addresses_in_use(addresses)})
    text = f"LoadBalancer Services get {pool}, where nothing answers now."
    links = list(setup.snapshot.hosts[first.host].links.values())
    has_dhcp = any(link.dhcp and first.node_ip in (address.ip for address in link.addresses) for link in links)
    if has_dhcp:
        text += " That network has a DHCP server: keep it off them, or set addons.metallb.pool."
    return [str(pool)], [Note(text, warning=has_dhcp)]


def candidates(network: IPv4Network, node_ip: IPv4Address) -> list[IPv4Address]:
    """Near the top of the node's /24, since labs and DHCP servers count up from the bottom."""
    block = IPv4Network((node_ip, max(network.prefixlen, 24)), strict=False)
    return list(block.hosts())[:-_LEFT_FOR_ROUTERS][-_CANDIDATES:]


def free_pool(addresses: Sequence[IPv4Address], taken: Collection[IPv4Address]) -> AddressPool:
    """The highest run of addresses that nobody has."""
    for end in range(len(addresses), _SIZE - 1, -1):
        run = addresses[end - _SIZE : end]
        if not any(address in taken for address in run):
            return AddressPool(run[0], run[-1])
    raise InputError(
        f"The top of the nodes' network has no {_SIZE} free addresses in a row for MetalLB. "
        "Name some that are free: addons: {metallb: {pool: FIRST-LAST}}."
    )


def owners(hosts: Sequence[HostFacts]) -> dict[IPv4Address, str]:
    """The addresses that the hosts know to be in use, and by whom."""
    found: dict[IPv4Address, str] = {}
    for host in hosts:
        found |= dict.fromkeys(host.resolvers, f"a DNS server of {host.name}")
        found |= {route.via: f"a gateway of {host.name}" for route in host.routes if route.via}
    for host in hosts:
        # In IPVS mode, kube-proxy puts every Service's address on a dummy link.
        links = [link for link in host.links.values() if link.kind != "dummy"]
        found |= {address.ip: f"an address of {host.name}" for link in links for address in link.addresses}
    return found


def check_pool(pool: AddressPool, networks: Collection[IPv4Network], taken: Mapping[IPv4Address, str]) -> None:
    if not any(pool.first in network and pool.last in network for network in networks):
        known = ", ".join(map(str, networks))
        raise InputError(
            f"addons.metallb.pool {pool} is on none of the nodes' networks ({known}), so ARP cannot serve it."
        )
    for address, owner in taken.items():
        if address in pool:
            raise InputError(f"addons.metallb.pool {pool} holds {address}, which is {owner}.")
