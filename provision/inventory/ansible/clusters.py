"""Tell the clusters in one inventory apart.

[prod] and [dev] divide the hosts just as [rack1] and [rack2] do, so names have to decide. A division whose names are
unknown counts as several clusters: stopping costs a minute, and merging may cost a cluster.
"""

import re
import shlex
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from provision.inventory.ansible import words
from provision.inventory.ansible.kubespray import LOAD_BALANCER, endpoint
from provision.inventory.ansible.roles import Roles
from provision.inventory.ansible.templates import HostVariables, Unreadable
from provision.inventory.ansible.tree import Tree
from provision.model.hosts import Role

_SAME_IN_A_CLUSTER = (
    LOAD_BALANCER,
    "cluster_name",
    "kube_pods_subnet",
    "kube_service_addresses",
    "cluster",
    "env",
    "environment",
    "stage",
)
_ROLE = rf"\b({'|'.join(words.ROLES.values()).replace('-?', ' ?')}|etcd|host|machine)s?\b( (\d+|[a-z])\b)*"
_PLANE = rf"\b({words.ROLES[Role.CONTROL_PLANE].replace('-?', ' ?').removesuffix('|server')})s?\b"


@dataclass
class Cluster:
    """Hosts that may be a cluster."""

    name: str
    hosts: dict[str, None] = field(default_factory=dict)
    groups: list[str] = field(default_factory=list)
    """Those that hold just these hosts, if any do."""
    source: str = ""
    """For messages: what sets them apart, where groups do not."""

    @property
    def limit(self) -> str:
        return ",".join(self.groups or self.hosts)


@dataclass(frozen=True)
class Nodes:
    """The hosts that have a role."""

    members: Mapping[Role, list[str]]

    @property
    def hosts(self) -> dict[str, None]:
        return dict.fromkeys(host for hosts in self.members.values() for host in hosts)

    @cached_property
    def _planes(self) -> set[str]:
        return set(self.members[Role.CONTROL_PLANE])

    def planes_in(self, hosts: Iterable[str]) -> set[str]:
        return self._planes.intersection(hosts)

    def could_stand_alone(self, hosts: Iterable[str]) -> bool:
        chosen = set(hosts)
        return len(chosen) > 1 and bool(self.planes_in(chosen)) and not chosen.isdisjoint(self.members[Role.WORKER])


def find_clusters(tree: Tree, variables: Mapping[str, HostVariables], roles: Roles) -> list[Cluster]:
    """Each cluster that the inventory holds. A lone one has no name."""
    return _among(roles, lambda nodes: _in_inventory(tree, variables, nodes))


def clusters_by_name(names: Mapping[str, str], roles: Roles) -> list[Cluster]:
    """The same for hosts that have only a name. `names` gives the text to read for each."""

    def divide(nodes: Nodes) -> list[Cluster]:
        hosts_of: dict[str, list[str]] = {}
        for host in nodes.hosts:
            hosts_of.setdefault(names[host], []).append(host)
        return _by_names(hosts_of, "host", nodes, shares_a_balancer=False)

    return _among(roles, divide)


def _among(roles: Roles, divide: Callable[[Nodes], list[Cluster]]) -> list[Cluster]:
    """A control plane that lost its role to another name still counts, if it has workers of its own."""
    nodes, possible = Nodes(roles.members), Nodes(roles.possible)
    has_planes = bool(roles.members[Role.CONTROL_PLANE])
    if possible != nodes:
        found = _with_the_rest(divide(possible), possible)
        if found and (not has_planes or all(possible.could_stand_alone(cluster.hosts) for cluster in found)):
            return found
    return (_with_the_rest(divide(nodes), nodes) or [Cluster("", nodes.hosts)]) if has_planes else []


def _in_inventory(tree: Tree, variables: Mapping[str, HostVariables], nodes: Nodes) -> list[Cluster]:
    planes, hosts = nodes.members[Role.CONTROL_PLANE], nodes.hosts
    if len(planes) < 2:
        return []
    balancers = {_value(variables[host], LOAD_BALANCER) for host in planes}
    shares_a_balancer = len(balancers) == 1 and "" not in balancers
    groups = {name: [host for host in tree.members(name) if host in hosts] for name in tree.groups}
    del groups["all"], groups["ungrouped"]
    found = _by_variables(variables, groups, nodes)
    for names, kind in ((groups, "group"), (_files(tree, hosts), "file"), ({host: [host] for host in hosts}, "host")):
        found = found or _by_names(names, kind, nodes, shares_a_balancer)
    return found


def several_clusters(path: Path, clusters: list[Cluster], roles: Roles) -> str:
    lines = [f"{path} seems to hold {len(clusters)} clusters, and provision works on one at a time. Choose it:"]
    for cluster in clusters:
        planes = ", ".join(host for host in cluster.hosts if host in roles.possible[Role.CONTROL_PLANE])
        source = f"{cluster.source}; " if cluster.source else ""
        lines.append(f"--limit {shlex.quote(cluster.limit)}   ({source}control plane {planes})")
    lines.append(
        "If they are one cluster, list its nodes in a file of provision's own that has this under `machines:`."
    )
    return "\n".join(lines)


def _by_variables(
    variables: Mapping[str, HostVariables], groups: Mapping[str, list[str]], nodes: Nodes
) -> list[Cluster]:
    for name in _SAME_IN_A_CLUSTER:
        values = dict.fromkeys(_value(variables[host], name) for host in nodes.members[Role.CONTROL_PLANE])
        found = {value: Cluster("", source=f"its own {name}") for value in values if value}
        if len(found) < 2:
            continue
        for host in nodes.hosts:
            if cluster := found.get(_value(variables[host], name)):
                cluster.hosts[host] = None
        for cluster in found.values():
            planes = nodes.planes_in(cluster.hosts)
            # The variable may be set for the control planes alone, so the widest group with just those counts.
            holders = [group for group, hosts in groups.items() if nodes.planes_in(hosts) == planes]
            if holders := [group for group in holders if cluster.hosts.keys() <= set(groups[group])]:
                cluster.name = max(holders, key=lambda group: len(groups[group]))
                cluster.groups, cluster.hosts = [cluster.name], dict.fromkeys(groups[cluster.name])
        return list(found.values())
    return []


def _value(variables: HostVariables, name: str) -> str:
    try:
        return (endpoint(variables) if name == LOAD_BALANCER else variables.text(name)) or ""
    except Unreadable:
        return ""


def _files(tree: Tree, hosts: Iterable[str]) -> dict[str, list[str]]:
    """The hosts of each file, by what is not common to the files' paths."""
    files: dict[tuple[str, ...], list[str]] = {}
    for host in hosts:
        files.setdefault(Path(tree.origins[host].rpartition(", line ")[0]).parts, []).append(host)
    common = set.intersection(*map(set, files))
    return {"/".join(part for part in parts if part not in common): listed for parts, listed in files.items()}


def _by_names(names: Mapping[str, list[str]], kind: str, nodes: Nodes, shares_a_balancer: bool) -> list[Cluster]:
    planes = nodes.members[Role.CONTROL_PLANE]

    def parts(owner_of: Callable[[str], str]) -> list[Cluster]:
        """What the names of each owner hold together, if that is some of the control planes and not all."""
        owned: dict[str, Cluster] = {}
        for name, hosts in names.items():
            if hosts and (owner := owner_of(name)):
                part = owned.setdefault(owner, Cluster(owner, source=name if kind == "file" else ""))
                part.hosts |= dict.fromkeys(hosts)
                if kind == "group":
                    part.groups.append(name)
        some = [part for part in owned.values() if 0 < len(nodes.planes_in(part.hosts)) < len(planes)]
        return sorted(some, key=lambda part: -len(part.hosts))

    certain = _apart(parts(lambda name: _certain_owner(name, kind)), nodes)
    if len(certain) > 1 or (certain and nodes.could_stand_alone(certain[0].hosts)):
        return certain
    if shares_a_balancer:
        return []
    is_odd = len(planes) % 2 == 1  # As etcd wants it, so a sign of one cluster.
    possible = parts(lambda name: _possible_owner(name, kind, may_span_regions=is_odd))
    for first in (part for part in possible if planes[0] in part.hosts):
        division = _apart([first, *possible], nodes)
        if sum(len(nodes.planes_in(part.hosts)) for part in division) < len(planes):
            continue
        whole = sum(nodes.could_stand_alone(part.hosts) for part in division)
        has_ranks = any(re.search(words.RANK, part.name) for part in division)
        have_own_groups = all(any(re.search(_PLANE, _words(group)) for group in part.groups) for part in division)
        if whole > 1 or (not has_ranks and (have_own_groups or (whole and not is_odd))):
            return division
    return []


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W\d_]+|\d+", re.sub(words.PRODUCT, " cluster ", words.spaced(name))))


def _owner(name: str) -> str:
    """What is left of k8s_blue_workers_2 without its role: blue."""
    return " ".join(re.sub(rf"{_ROLE}|\bclusters?\b", " ", _words(name)).split())


def _certain_owner(name: str, kind: str) -> str:
    """For a name that can only mean a cluster: prod, cluster2, k8s_b."""
    if kind != "group" and "." in name:
        name = name.rpartition(".")[0]  # A domain may end in .test.
    if re.search(words.OTHER_SOFTWARE, _words(name)):
        return ""
    if environments := re.findall(words.ENVIRONMENT, _words(name)):
        return " ".join(environments)
    is_numbered = kind == "group" and "cluster" in _words(name) and re.fullmatch(r"\d+|[a-z]", _owner(name))
    return f"cluster {_owner(name)}" if is_numbered else ""


def _possible_owner(name: str, kind: str, may_span_regions: bool) -> str:
    name = name if kind == "group" else name.partition(".")[0]
    owner = _owner(name)
    if re.search(words.OTHER_SOFTWARE, owner):
        return ""
    if re.search(r"\bcluster\b", words.spaced(name)) and " " not in owner:  # gpu_cluster is no trait.
        return owner
    if trait := re.search(words.TRAIT, owner):  # blue_rack1 is blue's, but without_gpu is nobody's.
        owner = owner[: trait.start()].strip() if re.match(r" \d", owner[trait.end() :]) else ""
    return "" if may_span_regions and re.search(words.REGION, owner) else owner


def _apart(parts: list[Cluster], nodes: Nodes) -> list[Cluster]:
    """Each that shares no control plane with an earlier one."""
    chosen: list[Cluster] = []
    taken: set[str] = set()
    for part in parts:
        if taken.isdisjoint(planes := nodes.planes_in(part.hosts)):
            chosen.append(part)
            taken |= planes
    return chosen


def _with_the_rest(found: list[Cluster], nodes: Nodes) -> list[Cluster]:
    taken = {host for cluster in found for host in cluster.hosts}
    rest = dict.fromkeys(host for host in nodes.hosts if host not in taken)
    if not (found and nodes.planes_in(rest)):
        return found
    others = [f"!{group}" for cluster in found for group in cluster.groups]
    return [*found, Cluster("", rest, others if all(cluster.groups for cluster in found) else [], "the other hosts")]
