"""Find the rules of Kubernetes and its pod networks among a host's, and take out only those."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from provision.cni.base import matches
from provision.cni.footprints import every

# The reference plugins' chains, which Podman's networks use as well.
_OF_ONE_CONTAINER = r"CNI-(DN-|SN-)?[0-9a-f]+"
_SHARED = ("CNI-HOSTPORT-*",)


@dataclass(frozen=True)
class StaleRules:
    table: str
    chains: tuple[str, ...]
    rules: tuple[str, ...]
    """Those in chains that stay, without their leading -A."""

    @property
    def removal(self) -> str:
        """For `iptables-restore --noflush`. It names no built-in chain's policy, so none changes."""
        lines = [
            *(f"-D {rule}" for rule in self.rules),
            *(f"{verb} {chain}" for verb in ("-F", "-X") for chain in self.chains),
        ]
        return "\n".join([f"*{self.table}", *lines, "COMMIT"])


def stale_rules(saved: str, others_networks: Collection[str]) -> list[StaleRules]:
    """`saved` is the output of iptables-save. `others_networks` names the CNI networks that are not the cluster's."""
    found = []
    for table, body in re.findall(r"(?ms)^\*(\w+)\n(.*?)^COMMIT", saved):
        rules = re.findall(r"(?m)^-A (\S.*)", body)
        all_chains = re.findall(r"(?m)^:(\S+) -", body)
        chains = [chain for chain in all_chains if matches(chain, every("chains"))]
        chains += _plugin_chains(all_chains, rules, others_networks)
        loose = [rule for rule in rules if rule.split()[0] not in chains and _is_stale(rule, chains)]
        if chains or loose:
            found.append(StaleRules(table, tuple(chains), tuple(loose)))
    return found


def _plugin_chains(chains: list[str], rules: list[str], others_networks: Collection[str]) -> list[str]:
    """The plugins note each container's network in a comment on the rule that leads to its chain."""
    theirs = {
        _target(rule)
        for rule in rules
        for network in re.findall(r'name: \\"(.*?)\\"', rule)
        if network in others_networks or network.startswith("podman")
    }
    stale = [chain for chain in chains if re.fullmatch(_OF_ONE_CONTAINER, chain) and chain not in theirs]
    ports_are_mapped = any(str(chain).startswith("CNI-DN-") for chain in theirs)
    return stale + ([] if ports_are_mapped else [chain for chain in chains if matches(chain, _SHARED)])


def _target(rule: str) -> str | None:
    targets = re.findall(r" -[jg] (\S+)", rule)
    return targets[-1] if targets else None


def _is_stale(rule: str, stale_chains: list[str]) -> bool:
    comments = re.findall(r'--comment "?([^"]*)', rule)
    # Weave leaves its rules unmarked; they name its bridge.
    on_weave = "weave" in re.findall(r" -[io] (\S+)", rule)
    return _target(rule) in stale_chains or on_weave or any(matches(text, every("rule_comments")) for text in comments)
