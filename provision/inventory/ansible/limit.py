"""--limit: the hosts that one of Ansible's patterns stands for, such as prod, dev_*,!old or lab:&rack1."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from provision.files.yaml_file import suggestion
from provision.inventory.ansible.clusters import Cluster, Nodes
from provision.inventory.ansible.patterns import matching
from provision.model.errors import InputError
from provision.model.hosts import Role


def limited_to(limit: str, groups: Mapping[str, Sequence[str]]) -> set[str]:
    """`groups` has `all`."""
    if not limit.strip(" ,:"):
        raise InputError("--limit is empty. Give it a group, or several with commas between.")
    try:
        chosen = matching(limit, groups)
    except KeyError as error:
        term, names = error.args[0], [*groups, *groups["all"]]
        raise InputError(f"--limit: the inventory has no host or group {term!r}.{suggestion(term, names)}") from None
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
            raise cuts_a_cluster(limit, left_out, cluster.hosts)
    return touched


class CutsACluster(InputError):
    """Its `hosts` are those of the whole cluster."""


def cuts_a_cluster(limit: str, left_out: Collection[str], cluster: Collection[str]) -> InputError:
    problem = f"--limit {limit} leaves out {', '.join(left_out)}, and so a part of the cluster."
    return CutsACluster(f"{problem} It has to take in every node.", cluster)
