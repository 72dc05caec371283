"""--limit: the hosts that one of Ansible's patterns stands for, such as prod, dev_*,!old or lab:&rack1."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase

from provision.files.yaml_file import suggestion
from provision.inventory.ansible.clusters import Cluster, Nodes
from provision.model.errors import InputError
from provision.model.hosts import Role


def limited_to(limit: str, groups: Mapping[str, Iterable[str]]) -> set[str]:
    """`groups` has `all`. As in Ansible, & and ! act last, wherever they are written."""
    names = {**groups, **{host: [host] for host in groups["all"]}}
    terms = [limit] if limit in names else [term.strip() for term in limit.split("," if "," in limit else ":")]
    if not (terms := [term for term in terms if term]):
        raise InputError("--limit is empty. Give it a group, or several with commas between.")
    added = [term for term in terms if term[0] not in "&!"] or ["all"]
    chosen = {host for term in added for host in _matching(term, names)}
    for term in terms:
        if term[0] == "&":
            chosen &= _matching(term[1:], names)
        elif term[0] == "!":
            chosen -= _matching(term[1:], names)
    if not chosen:
        raise InputError(f"--limit {limit} leaves no host.")
    return chosen


def touched_by(limit: str, chosen: set[str], clusters: list[Cluster], nodes: Nodes) -> list[Cluster]:
    """The clusters that have a chosen host to themselves. To choose only a part of one is an error."""
    listings = Counter(host for cluster in clusters for host in cluster.hosts)
    touched = [cluster for cluster in clusters if any(listings[host] == 1 for host in chosen & cluster.hosts.keys())]
    for cluster in touched:
        left_out = [host for host in cluster.hosts if host not in chosen]
        left_out = [host for host in left_out if host not in nodes.members[Role.LOAD_BALANCER]]
        # Two halves that could each stand alone may be clusters whose names did not show it.
        if left_out and not all(map(nodes.could_stand_alone, (left_out, chosen & cluster.hosts.keys()))):
            raise cuts_a_cluster(limit, left_out)
    return touched


def cuts_a_cluster(limit: str, left_out: Collection[str]) -> InputError:
    return InputError(
        f"--limit {limit} leaves out {', '.join(left_out)}, and so a part of the cluster. It has to take in every node."
    )


def _matching(term: str, names: Mapping[str, Iterable[str]]) -> set[str]:
    try:
        found = [name for name in names if (re.match(term[1:], name) if term[:1] == "~" else fnmatchcase(name, term))]
    except re.error as error:
        raise InputError(f"--limit: {term[1:]!r} is not a regular expression: {error}.") from None
    if not found:  # Ansible only warns, but a misspelt !prod must not stand for every host.
        raise InputError(f"--limit: the inventory has no host or group {term!r}.{suggestion(term, names)}")
    return {host for name in found for host in names[name]}
