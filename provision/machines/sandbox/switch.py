"""The sandbox's network: a namespace with two bridges, joined to this computer by one link that forwards nothing."""

import hashlib
import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path

from provision.machines.computer import run
from provision.model.errors import TaskError

OUTSIDE = IPv4Network("203.0.113.0/24")  # Set aside for documentation, so it is nobody's.
MIRROR_ADDRESS = OUTSIDE[1]
_BLOCKS = ("192.168.208.0/20", "172.31.208.0/20", "10.213.208.0/20", "198.19.208.0/20")


def mirror_on(subnet: IPv4Network) -> IPv4Address:
    """Where this computer reaches the mirror."""
    return subnet[2]


@dataclass(frozen=True)
class Switch:
    namespace: str

    @property
    def _uplink(self) -> str:
        return "prov-" + hashlib.sha256(self.namespace.encode()).hexdigest()[:8]  # Link names are short.

    @property
    def _exists(self) -> bool:
        return Path("/run/netns", self.namespace).exists()

    @property
    def is_up(self) -> bool:
        return self._exists and any(route.get("dev") == self._uplink for route in _routes())

    def start(self, subnet: IPv4Network) -> None:
        run("ip", "netns", "add", self.namespace)
        run("ip", "netns", "exec", self.namespace, "sh", "-c", "echo 0 > /proc/sys/net/ipv4/ip_forward")
        run("ip", "link", "add", self._uplink, "type", "veth", "peer", "name", "uplink", "netns", self.namespace)
        # Without a MAC address of its own, a bridge would take another whenever a node comes or goes.
        inside = f"""
            link set lo up
            link add lab address 02:00:00:00:02:02 up type bridge
            link set uplink master lab up
            address add {mirror_on(subnet)}/{subnet.prefixlen} dev lab
            link add outside address 02:00:00:00:02:01 up type bridge
            address add {MIRROR_ADDRESS}/{OUTSIDE.prefixlen} dev outside
        """
        run("ip", "-n", self.namespace, "-batch", "-", stdin=inside.strip() + "\n")
        # Only for our own link: a computer that forwards for Docker must not forward for the nodes.
        for family, setting, value in (("ipv4", "forwarding", "0"), ("ipv6", "disable_ipv6", "1")):
            if (path := Path("/proc/sys/net", family, "conf", self._uplink, setting)).exists():
                path.write_text(value)
        run("ip", "address", "add", f"{subnet[1]}/{subnet.prefixlen}", "dev", self._uplink)
        run("ip", "link", "set", self._uplink, "up")

    def remove(self) -> None:
        if any(link["ifname"] == self._uplink for link in json.loads(run("ip", "-json", "link"))):
            run("ip", "link", "delete", self._uplink)
        if self._exists:
            run("ip", "netns", "delete", self.namespace)


def is_free(subnet: IPv4Network) -> bool:
    resolver_file = Path("/etc/resolv.conf")
    resolvers = re.findall(
        r"^nameserver\s+([\d.]+)$", resolver_file.read_text() if resolver_file.exists() else "", re.M
    )
    routed = [route["dst"] for route in _routes() if route["dst"] != "default"]
    used = [IPv4Network(text, strict=False) for text in routed + resolvers]
    # A VPN takes over the default route as two halves, which claim no particular address.
    return not any(subnet.overlaps(network) for network in used if network.prefixlen >= 8)


def free_subnet(reserved: list[IPv4Network], wanted: Collection[IPv4Address] = ()) -> IPv4Network:
    """A subnet that neither this computer nor a stopped sandbox uses: if it can be, the one with these addresses."""
    subnets = [subnet for block in _BLOCKS for subnet in IPv4Network(block).subnets(new_prefix=24)]
    for subnet in sorted(subnets, key=lambda subnet: not any(address in subnet for address in wanted)):
        if subnet not in reserved and is_free(subnet):
            return subnet
    raise TaskError("The sandbox found no subnet that this computer does not use.")


def _routes() -> list[dict[str, str]]:
    routes: list[dict[str, str]] = json.loads(run("ip", "-json", "-4", "route", "show", "table", "all"))
    return routes
