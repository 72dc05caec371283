"""Read the packet filters of iptables and nftables. The cluster's own chains are kept by name alone."""

import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from provision.cni.base import matches
from provision.cni.footprints import every
from provision.model.documents import Document, dig
from provision.model.examination import Action, Chain, Field, FilterRule, Match

_OPTIONS: Mapping[str, Field] = {
    "-s": "source",
    "-d": "destination",
    "-p": "protocol",
    "-i": "in",
    "-o": "out",
    "--dport": "port",
    "--dports": "port",
    "--ctstate": "state",
    "--state": "state",
}
_VERDICTS: Mapping[str, Action] = {"accept": "accept", "drop": "drop", "reject": "drop", "return": "return"}
_NFT_KEYS: Mapping[str, Field] = {
    "saddr": "source",
    "daddr": "destination",
    "dport": "port",
    "protocol": "protocol",
    "l4proto": "protocol",
    "iifname": "in",
    "iif": "in",
    "oifname": "out",
    "oif": "out",
    "state": "state",
    "status": "state",
}


def parse_chains(iptables: Mapping[str, str], nftables: list[Document]) -> tuple[Chain, ...]:
    chains = [
        chain for tool, saved in iptables.items() if tool.startswith("iptables") for chain in _iptables(tool, saved)
    ]
    # nft lists the tables of iptables-nft too.
    shown = {f"ip {chain.table}" for chain in chains if chain.tool == "iptables-nft"}
    return (*chains, *(chain for chain in _nftables(nftables) if chain.table not in shown))


def _iptables(tool: str, saved: str) -> Iterator[Chain]:
    for table, body in re.findall(r"(?ms)^\*(\w+)\n(.*?)^COMMIT", saved):
        policies = dict(re.findall(r"(?m)^:(\S+) (\S+)", body))
        for name, policy in policies.items():
            if re.match(r"KUBE-(SEP|SVC|EXT|SVL|FW)-|cali-.*-|CNI-", name):
                continue  # There is one of these for every pod or Service.
            unread = table == "nat" or matches(name, every("opaque_chains"))
            texts = [] if unread else re.findall(rf"(?m)^-A {re.escape(name)} .*", body)
            rules = (_iptables_rule(text, number, policies) for number, text in enumerate(texts, 1))
            hook = "" if policy == "-" else name.lower()
            yield Chain(tool, table, name, hook, policy == "DROP", tuple(filter(None, rules)))


def _iptables_rule(text: str, number: int, chains: Mapping[str, str]) -> FilterRule | None:
    found: list[Match] = []
    understood, negated = True, False
    with suppress(ValueError, StopIteration):
        words = iter(shlex.split(text)[2:])
        for word in words:
            if word in ("-j", "-g"):
                target = next(words)
                onward: Action = "jump" if word == "-j" else "goto"
                action = onward if target in chains else _VERDICTS.get(target.lower())
                return FilterRule(tuple(found), understood, action, target, number, text) if action else None
            if word in _OPTIONS:
                value = next(words).replace(":", "-").replace("+", "*")
                found.append(Match(_OPTIONS[word], tuple(value.lower().split(",")), negated))
            elif word in ("-m", "--comment"):
                next(words)
            elif word != "!":
                understood = False
            negated = word == "!"
    return None


def _nftables(listing: list[Document]) -> Iterator[Chain]:
    def place(item: Document) -> str:
        return f"{item['family']} {item['table']}"

    rules = [item["rule"] for item in listing if "rule" in item]
    for chain in (item["chain"] for item in listing if "chain" in item):
        own = matches(chain["table"], every("nft_tables"))
        if chain["family"] in ("ip", "inet") and chain.get("type", "filter") == "filter" and not own:
            inside = (_nft_rule(r) for r in rules if (place(r), r["chain"]) == (place(chain), chain["name"]))
            hook, drops = chain.get("hook", ""), chain.get("policy") == "drop"
            yield Chain("nft", place(chain), chain["name"], hook, drops, tuple(filter(None, inside)))


def _nft_rule(rule: Document) -> FilterRule | None:
    found: list[Match] = []
    understood = True
    text = f"the rule with handle {rule['handle']}"
    for kind, body in (pair for statement in rule["expr"] for pair in statement.items()):
        if kind in _VERDICTS or kind in ("jump", "goto"):
            action = _VERDICTS.get(kind, kind)
            return FilterRule(tuple(found), understood, action, dig(body, "target", default=""), rule["handle"], text)
        if kind == "vmap" and dig(body, "key", "ct", "key") != "state":  # It may lead anywhere.
            return FilterRule(tuple(found), False, "accept", "", rule["handle"], text)
        if kind == "match" and (tests := _nft_matches(body)):
            found += tests
        elif kind not in ("counter", "log"):
            understood = False
    return None


def _nft_matches(match: Document) -> list[Match]:
    left = match["left"]
    protocol = dig(left, "payload", "protocol")
    key = dig(left, "payload", "field") or dig(left, "meta", "key") or dig(left, "ct", "key")
    if protocol in ("ip6", "icmp", "icmpv6"):
        return [Match("protocol", (protocol,))]
    values = tuple(_nft_values(match["right"]))
    if key not in _NFT_KEYS or match["op"] not in ("==", "!=", "in") or any(v.startswith("@") for v in values):
        return []
    implied = [Match("protocol", (protocol,))] if protocol in ("tcp", "udp") else []
    return [*implied, Match(_NFT_KEYS[key], values, match["op"] == "!=")]


def _nft_values(value: Any) -> Iterator[str]:
    match value:
        case {"set": items} | [*items]:
            yield from (text for item in items for text in _nft_values(item))
        case {"prefix": {"addr": address, "len": length}}:
            yield f"{address}/{length}"
        case {"range": [low, high]}:
            yield f"{low}-{high}"
        case dict():
            yield "@"  # As unknown as a named set.
        case _:
            yield str(value).lower()
