"""Choose the address that each node uses for the cluster."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Interface, IPv4Network

from provision.model.errors import InputError
from provision.model.host_facts import HostFacts, Link
from provision.model.result import Note


@dataclass(frozen=True)
class Attachment:
    """One address of a host."""

    interface: IPv4Interface
    link: Link
    has_default_route: bool
    is_ssh_address: bool


def choose_addresses(
    hosts: Sequence[HostFacts], fixed: Mapping[str, IPv4Address], is_virtual: Callable[[Link], bool]
) -> tuple[dict[str, Attachment], list[Note]]:
    """`fixed` holds the addresses that the inventory or a live cluster has settled already."""
    every = {host.name: _attachments(host) for host in hosts}
    usable = {name: [a for a in found if a.link.up and not is_virtual(a.link)] for name, found in every.items()}
    owners = Counter(ip for found in usable.values() for ip in {a.interface.ip for a in found})
    options = {name: [a for a in found if owners[a.interface.ip] == 1] for name, found in usable.items()}
    for name, address in fixed.items():
        options[name] = [a for a in every[name] if a.interface.ip == address]
        if not options[name]:
            raise InputError(
                f"{name} has no address {address} to use as node_ip. It has {_listed(every[name])}.", [name]
            )
        if owners[address] > 1:
            raise InputError(f"{name} cannot use {address} as node_ip: other machines have it too (NAT).", [name])
    notes = [
        Note(f"Not using {ip}: {'every machine has' if count == len(hosts) else 'several machines have'} it (NAT).")
        for ip, count in owners.items()
        if count > 1
    ]
    chosen = _on_shared_network(options) or _routed(options)
    if lacking := [name for name in options if name not in chosen]:
        found = "".join(f"\n  {name} has {_listed(usable[name])}" for name in options)
        raise InputError(
            f"The machines share no network on which each has an address of its own.{found}\n"
            "Add one (in Vagrant, a private_network), or set each host's node_ip.",
            lacking,
        )
    return chosen, notes


def _attachments(host: HostFacts) -> list[Attachment]:
    default_links = {route.link for route in host.routes if route.network.prefixlen == 0}
    return [
        Attachment(interface, link, link.name in default_links, str(interface.ip) == host.ssh_address)
        for link in host.links.values()
        for interface in link.addresses
        if not (interface.is_loopback or interface.is_link_local)
    ]


def _listed(attachments: Sequence[Attachment]) -> str:
    return ", ".join(f"{a.interface} on {a.link.name}" for a in attachments) or "no address"


def _merit(attachment: Attachment) -> tuple[bool, bool, bool]:
    """The address that the user wrote down; else one that is not the way out; else one that will not change."""
    return attachment.is_ssh_address, not attachment.has_default_route, not attachment.link.dhcp


def _on_shared_network(options: Mapping[str, list[Attachment]]) -> dict[str, Attachment]:
    def choice(network: IPv4Network) -> dict[str, Attachment]:
        inside = {name: [a for a in found if a.interface.ip in network] for name, found in options.items()}
        return {name: max(found, key=_merit) for name, found in inside.items()} if all(inside.values()) else {}

    networks = dict.fromkeys(a.interface.network for found in options.values() for a in found)
    return max(
        filter(None, map(choice, networks)),
        key=lambda chosen: [sum(column) for column in zip(*map(_merit, chosen.values()), strict=True)],
        default={},
    )


def _routed(options: Mapping[str, list[Attachment]]) -> dict[str, Attachment]:
    """With a router between the nodes, each takes its only address, or the one that SSH reaches."""
    return {name: a for name, found in options.items() for a in found if len(found) == 1 or a.is_ssh_address}
