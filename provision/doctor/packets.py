"""Follow the first packet of a connection through a host's filters, to find the rule that stops it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, ip_network
from typing import Literal

from provision.model.examination import IPIP, Chain, FilterRule, Match

Direction = Literal["input", "forward", "output"]

_HOOKS = {
    "input": ("prerouting", "input"),
    "forward": ("prerouting", "forward", "postrouting"),
    "output": ("output", "postrouting"),
}
_DEPTH = 20


@dataclass(frozen=True)
class Packet:
    direction: Direction
    source: IPv4Address
    destination: IPv4Address
    protocol: str
    port: int = 0
    link_in: str = ""
    link_out: str = ""


@dataclass(frozen=True)
class Block:
    packet: Packet
    chain: Chain
    rule: FilterRule | None
    """None where the chain's policy drops it."""

    def __str__(self) -> str:
        what = self.rule.text if self.rule else "its policy is to drop"
        return f"{self.chain.tool}, table {self.chain.table}, chain {self.chain.name}: {what}"


def blocks(chains: Iterable[Chain], packet: Packet) -> list[Block]:
    """What is not understood is taken to let the packet pass, so a block is certain."""
    by_name = {(chain.tool, chain.table, chain.name): chain for chain in chains}
    found = []
    for chain in by_name.values():
        if chain.hook in _HOOKS[packet.direction]:
            verdict = _walk(chain, packet, by_name, _DEPTH)
            if isinstance(verdict, Block):
                found.append(verdict)
            elif verdict is None and chain.drops_by_default:
                found.append(Block(packet, chain, None))
    return found


def _walk(
    chain: Chain, packet: Packet, chains: Mapping[tuple[str, str, str], Chain], depth: int
) -> Block | Literal["accept"] | None:
    for rule in chain.rules if depth else ():
        if not all(_holds(match, packet) != match.negated for match in rule.matches):
            continue
        if rule.action == "accept":
            return "accept"
        if rule.action == "return":
            return None
        if rule.action == "drop":
            if rule.understood:
                return Block(packet, chain, rule)
        elif onward := chains.get((chain.tool, chain.table, rule.target)):
            verdict = _walk(onward, packet, chains, depth - 1)
            if verdict == "accept" or (rule.understood and (verdict or rule.action == "goto")):
                return verdict
    return None


def _holds(match: Match, packet: Packet) -> bool:
    if match.field in ("source", "destination"):
        address = packet.source if match.field == "source" else packet.destination
        return any(_covers(value, address) for value in match.values)
    if match.field == "port":
        ranges = (value.partition("-") for value in match.values)
        return any(low.isdigit() and int(low) <= packet.port <= int(high or low) for low, _, high in ranges)
    if match.field == "protocol" and packet.protocol == IPIP:
        return any(value in (IPIP, "ipencap", "ipv4") for value in match.values)
    own = {"protocol": packet.protocol, "in": packet.link_in, "out": packet.link_out, "state": "new"}[match.field]
    return any(fnmatchcase(own.lower(), value) for value in match.values)


def _covers(value: str, address: IPv4Address) -> bool:
    low, _, high = value.partition("-")
    try:
        return IPv4Address(low) <= address <= IPv4Address(high) if high else address in ip_network(low, strict=False)
    except ValueError:
        return False
