"""Which hosts are control planes and workers: by group, else by variable, else by name."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from provision.inventory.ansible.templates import HostVariables, Unreadable
from provision.inventory.ansible.tree import Tree
from provision.model.errors import InputError
from provision.model.inventory import Role

_ROLE_VARIABLES = ("kubernetes_role", "k8s_role", "kube_role", "node_role", "node_type", "role")
_WORDS = {
    Role.CONTROL_PLANE: "master|control-?plane|controller|control|ctrl|cp|server",
    Role.WORKER: "worker|node|minion|agent|slave",
    Role.LOAD_BALANCER: "load-?balancer|lb|haproxy",
}
_PRODUCT = r"\b(kubernetes|kubeadm|kube|k8s|k3s|rke2?)"
_FIRST = r"\b(primary|first|main|init|initial)\b"
_FILLER = rf"{_FIRST}|\b(secondary|other|additional|extra|cluster|group|all|[a-z])\b"


@dataclass(frozen=True)
class Roles:
    members: Mapping[Role, list[str]]
    guessed: bool = False


@dataclass(frozen=True)
class _Label:
    """A name such as lab_worker_nodes, read as the owner `lab` and the word `worker`."""

    name: str
    owner: str
    word: str
    role: Role
    hosts: list[str]


def find_roles(tree: Tree, variables: Mapping[str, HostVariables]) -> Roles:
    labels = _labels([(group, tree.members(group)) for group in tree.groups])
    placed = {host for hosts in _chosen(labels).values() for host in hosts}
    labels += _labels([(_role_variable(variables[host]), [host]) for host in tree.hosts if host not in placed])
    if (members := _chosen(labels))[Role.CONTROL_PLANE]:
        return Roles(members)
    by_name = _labels([(host.partition(".")[0], [host]) for host in tree.hosts if host not in placed])
    return Roles(_chosen(labels + by_name), guessed=True)


def roles_by_name(names: Mapping[str, str]) -> dict[Role, list[str]]:
    """For hosts that have only a name. `names` gives the text to read for each."""
    return _chosen(_labels([(text, [host]) for host, text in names.items()]))


def _role_variable(variables: HostVariables) -> str:
    name = next((name for name in _ROLE_VARIABLES if name in variables), "")
    try:
        return variables.text(name) or ""
    except Unreadable as why:
        if name == "role":  # So common a name may be another tool's.
            return ""
        raise InputError(f"{variables.origin(name)}: cannot use {name}: {why}.") from None


def _labels(named: list[tuple[str, list[str]]]) -> list[_Label]:
    labels = []
    for name, hosts in named:
        spaced = re.sub(r"[\W_]+", " ", name.lower())
        words = "-".join(re.sub(_FILLER, " ", re.sub(r"\d+", " ", re.sub(_PRODUCT, " ", spaced))).split())
        pattern = rf"(?:(.+?)-)??({'|'.join(_WORDS.values())})s?(?:-?(?:node|host|server|machine)s?)?"
        if hosts and (match := re.fullmatch(pattern, words)):
            role = next(role for role, known in _WORDS.items() if re.fullmatch(known, match[2]))
            labels.append(_Label(spaced, match[1] or "", match[2], role, hosts))
    return sorted(labels, key=lambda label: not re.search(_FIRST, label.name))


def _chosen(labels: list[_Label]) -> dict[Role, list[str]]:
    planes = [label for label in labels if label.role is Role.CONTROL_PLANE]
    # Any machine is a server. The word means a control plane only as k3s uses it, beside agents.
    planes = [label for label in planes if label.word != "server"] or [
        label for label in planes if any((other.owner, other.word) == (label.owner, "agent") for other in labels)
    ]
    # db_master and jenkins_workers belong to something else, unless that is the only owner of a control plane.
    owners = {label.owner for label in planes}
    ours = {""} | (owners if len(owners) == 1 else set())
    control_planes = _hosts([label for label in planes if label.owner in ours])
    workers = [label for label in labels if label.role is Role.WORKER and label.owner in ours]
    if any(label.word != "node" for label in workers):  # Then `nodes` may mean every machine.
        workers = [label for label in workers if label.name == "kube node" or not _is_umbrella(label, control_planes)]
    balancers = _hosts([label for label in labels if label.role is Role.LOAD_BALANCER and label.owner in ours])
    spare = [host for host in balancers if host not in control_planes + _hosts(workers)]
    return {
        Role.CONTROL_PLANE: control_planes,
        Role.WORKER: _hosts(workers),
        Role.LOAD_BALANCER: spare if len(control_planes) > 1 else [],  # With one, it balances something else.
    }


def _is_umbrella(label: _Label, control_planes: list[str]) -> bool:
    return label.word == "node" and any(host in control_planes for host in label.hosts)


def _hosts(labels: list[_Label]) -> list[str]:
    return list(dict.fromkeys(host for label in labels for host in label.hosts))
