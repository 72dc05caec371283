"""The links, routes, resolvers and packet rules of a host, and the routes of this computer."""

import json
import re
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Interface, IPv4Network

import ifaddr

from provision.cni.networks import TUNNELS
from provision.facts.sections import Sections
from provision.model.documents import Document, dig
from provision.model.host_facts import Link, NetworkState, Route
from provision.remote.pace import poll
from provision.remote.shell import Shell

_USUAL_VXLAN_PORTS = {name: tunnel.port for name, tunnel in TUNNELS.items()}
# A firewall can drop a ping, but not the ARP that any packet starts with. bash is on every Debian and Ubuntu.
_KNOCK = """bash -c 'for address; do echo > "/dev/udp/$address/9"; done' knock {addresses} 2> /dev/null || true"""
_ARP_SECONDS = 10


def parse_links(listing: Iterable[Document], by_kind: str = "") -> dict[str, Link]:
    """`by_kind` is there where `ip` could give no details."""
    kinds = {name: kind for kind, name in re.findall(r"(?m)^(\w+) \d+: ([^:@]+)", by_kind)}
    links = {}
    for link in listing:
        addresses = [entry for entry in link.get("addr_info", ()) if entry.get("family") == "inet"]
        links[link["ifname"]] = Link(
            name=link["ifname"],
            kind=dig(link, "linkinfo", "info_kind", default=kinds.get(link["ifname"], link.get("link_type", ""))),
            mtu=link["mtu"],
            up="LOWER_UP" in link["flags"],
            addresses=tuple(IPv4Interface((entry["local"], entry["prefixlen"])) for entry in addresses),
            dhcp=any(entry.get("dynamic") for entry in addresses),
            mac=link.get("address", ""),
            vxlan_port=dig(link, "linkinfo", "info_data", "port", default=_USUAL_VXLAN_PORTS.get(link["ifname"])),
        )
    return links


def parse_routes(listing: Iterable[Document]) -> tuple[Route, ...]:
    return tuple(
        Route(
            network=IPv4Network("0.0.0.0/0" if route["dst"] == "default" else route["dst"], strict=False),
            link=route.get("dev"),
            via=IPv4Address(route["gateway"]) if "gateway" in route else None,
            protocol=str(route.get("protocol", "")),
            table=str(route.get("table", "main")),
            source=IPv4Address(route["prefsrc"]) if "prefsrc" in route else None,
        )
        for route in listing
        if route.get("table") != "local"
    )


def parse_resolvers(resolv_conf: str) -> tuple[IPv4Address, ...]:
    resolvers: dict[IPv4Address, None] = {}
    for text in re.findall(r"^nameserver\s+(\S+)", resolv_conf, re.M):
        with suppress(ValueError):  # IPv6
            resolvers[IPv4Address(text)] = None
    return tuple(resolvers)


def parse_network_state(sections: Sections) -> NetworkState:
    return NetworkState(
        iptables={name: text for name, text in sections.texts.items() if re.fullmatch(r"ip6?tables-\w+", name)},
        nft_tables=tuple(" ".join(row[1:3]) for row in sections.rows("nft_tables")),
        ipsets=tuple(sections.text("ipsets").split()),
        ip_rules=tuple((rule["priority"], str(rule.get("table", ""))) for rule in sections.json("ip_rules")),
        idle_namespaces=tuple(sections.text("idle_namespaces").split()),
        mounts=tuple(sections.text("mounts").split()),
        paths=tuple(sections.text("paths").splitlines()),
    )


def local_routes() -> tuple[Route, ...]:
    """The networks of its addresses and, on Linux, its other routes too."""
    attached = tuple(
        Route(interface.network, adapter.nice_name, source=interface.ip)
        for adapter in ifaddr.get_adapters()
        for address in adapter.ips
        if isinstance(address.ip, str)
        for interface in [IPv4Interface((address.ip, address.network_prefix))]
    )
    if not (ip := shutil.which("ip") or shutil.which("ip", path="/usr/sbin:/sbin")):
        return attached
    listing = subprocess.run([ip, "-json", "-4", "route", "show", "table", "all"], capture_output=True, check=False)
    try:
        return attached + parse_routes(json.loads(listing.stdout))
    except ValueError:  # Some other program called ip.
        return attached


def addresses_in_use(shell: Shell, addresses: Sequence[IPv4Address]) -> set[IPv4Address]:
    """Those of these addresses, on the host's own network, that some machine answers for."""

    def neighbours() -> list[Document]:
        entries = json.loads(shell.run("ip -json -4 neighbour", log_as="read the neighbours").stdout)
        return [entry for entry in entries if IPv4Address(entry["dst"]) in addresses]

    shell.run(_KNOCK.format(addresses=" ".join(map(str, addresses))), log_as="look for addresses in use")
    seen = poll(neighbours, lambda entries: not any("INCOMPLETE" in e["state"] for e in entries), _ARP_SECONDS)
    return {IPv4Address(entry["dst"]) for entry in seen if "lladdr" in entry}
