"""Which hosts are control planes and workers: by group, else by variable, else by name."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from provision.inventory.ansible.templates import HostVariables, Unreadable
from provision.inventory.ansible.tree import Tree
from provision.model.errors import InputError
from provision.model.events import Note
from provision.model.inventory import Role

_OWN_VARIABLES = ("kubernetes_role", "k8s_role", "kube_role")
_ROLE_VARIABLES = (*_OWN_VARIABLES, "node_role", "node_type", "role")
_WORDS = {
    Role.CONTROL_PLANE: "master|control-?plane|controller|control|ctrl|cp|server",
    Role.WORKER: "worker|node|minion|agent|slave",
    Role.LOAD_BALANCER: "load-?balancer|lb|haproxy",
}
_PRODUCT = r"\b(kubernetes|kubeadm|kube|k8s|k3s|rke2?)"
_FIRST = r"\b(primary|first|main|init|initial)\b"
_FILLER = rf"{_FIRST}|\b(secondary|other|additional|extra|cluster|group|all|[a-z])\b"
_OTHER_SOFTWARE = (
    r"\b(db|database|sql|mysql|mariadb|galera|pg|pgsql|postgres(ql)?|mongo(db)?|redis|cassandra|es|elastic(search)?"
    r"|opensearch|kafka|rabbitmq|ci|jenkins|gitlab|buildbot|ansible|awx|salt|puppet|spark|hadoop|hdfs|yarn|airflow"
    r"|celery|slurm|mesos|nomad|consul|docker|swarm|openstack|proxmox|pve|ceph|gluster|nfs|dns|ldap|domain|zabbix)\b"
)


@dataclass(frozen=True)
class Roles:
    members: Mapping[Role, list[str]]
    notes: tuple[Note, ...] = ()


@dataclass(frozen=True)
class _Name:
    """A group's name, a variable's value or a host's name, and the hosts that it stands for."""

    text: str
    hosts: list[str]
    source: str = ""
    """Where and how it is written, for messages."""
    for_kubernetes: bool = False
    """What holds it is named for Kubernetes: a parent group, or the variable."""
    is_group: bool = False


@dataclass(frozen=True)
class _Label:
    """A name such as lab_worker_nodes, read as the owner `lab` and the word `worker`."""

    name: str
    owner: str
    word: str
    role: Role
    hosts: list[str]
    source: str
    for_kubernetes: bool
    is_group: bool

    @property
    def is_foreign(self) -> bool:
        return bool(re.search(_OTHER_SOFTWARE, self.owner))


@dataclass(frozen=True)
class _Scope:
    """What an inventory, which may list a whole company's hosts, says of which ones are for Kubernetes."""

    cluster_groups: list[str]
    candidates: list[str]
    own_roles: set[Role]
    """Those that groups named for Kubernetes give."""

    @classmethod
    def of(cls, tree: Tree) -> "_Scope":
        named = [group for group in _product_groups(tree) if tree.members(group)]
        whole = [group for group in named if re.fullmatch(rf"{_PRODUCT}( ?cluster)?", _spaced(group))]
        candidates = [host for group in whole or ["all"] for host in tree.members(group)]
        own = _labels(_Name(group, tree.members(group)) for group in named)
        roles = {label.role for label in own if label.word != "server" and not label.is_foreign}
        return cls(whole, candidates, roles)

    def members(self, labels: list[_Label]) -> dict[Role, list[str]]:
        inside = [
            replace(label, hosts=[h for h in label.hosts if h in self.candidates or label.role is Role.LOAD_BALANCER])
            for label in labels
        ]
        return _chosen([label for label in inside if label.hosts and self._counts(label, inside)])

    def passed_over(self, labels: list[_Label]) -> Iterator[Note]:
        """For each name that looks like a role, the hosts that it leaves without one."""
        members = self.members(labels)
        placed = {host for hosts in members.values() for host in hosts}
        for label in labels:
            is_needless = label.role is Role.LOAD_BALANCER and len(members[Role.CONTROL_PLANE]) < 2
            left = [host for host in label.hosts if host not in placed]
            if left and label.word != "server" and not is_needless:
                text = f"{label.source} gives {', '.join(left)} no role, since {self._why_not(label, left)}."
                yield Note(text, warning=not label.is_foreign)

    def _counts(self, label: _Label, labels: list[_Label]) -> bool:
        if label.is_foreign or self._is_outranked(label):
            return False
        if not label.owner or label.for_kubernetes or self.cluster_groups:
            return True
        # lab_masters beside lab_workers is a cluster; billing_master, alone or beside billing_slaves, is not.
        return any(other.owner == label.owner and other.word in ("worker", "node") for other in labels)

    def _is_outranked(self, label: _Label) -> bool:
        """Beside `k8s_master`, plain `workers` are ours, but `control` and `agents` could be anybody's."""
        is_vague = label.word in ("control", "agent", "slave") or not label.is_group
        has_own = label.role in self.own_roles or (is_vague and bool(self.own_roles - {Role.LOAD_BALANCER}))
        return has_own and not label.for_kubernetes

    def _why_not(self, label: _Label, hosts: list[str]) -> str:
        if not set(hosts) & set(self.candidates):
            return f"only the hosts of {', '.join(self.cluster_groups)} can have one"
        if self._is_outranked(label):
            return "the groups named for Kubernetes give the roles"
        return "its prefix may mark something else" if label.owner else "it may mean every machine"


def find_roles(tree: Tree, variables: Mapping[str, HostVariables]) -> Roles:
    scope = _Scope.of(tree)
    ours = {group for parent in _product_groups(tree) for group in tree.family(parent)}
    labels = _labels(
        _Name(name, tree.members(name), f"{group.origin}: {name}", name in ours, is_group=True)
        for name, group in tree.groups.items()
    )
    placed = {host for hosts in scope.members(labels).values() for host in hosts}
    others = [host for host in tree.hosts if host not in placed]
    labels += _labels(_role_variable(host, variables[host], scope) for host in others)
    notes = []
    if not scope.members(labels)[Role.CONTROL_PLANE]:
        labels += _labels(_Name(host.partition(".")[0], [host], f"{tree.origins[host]}: the name") for host in others)
        if scope.members(labels)[Role.CONTROL_PLANE]:
            notes.append(Note("No group or variable names a control plane, so roles are taken from host names."))
    return Roles(scope.members(labels), (*notes, *scope.passed_over(labels)))


def roles_by_name(names: Mapping[str, str]) -> dict[Role, list[str]]:
    """For hosts that have only a name. `names` gives the text to read for each."""
    return _chosen(_labels(_Name(text, [host]) for host, text in names.items()))


def _product_groups(tree: Tree) -> list[str]:
    return [group for group in tree.groups if re.search(_PRODUCT, _spaced(group))]


def _role_variable(host: str, variables: HostVariables, scope: _Scope) -> _Name:
    name = next((name for name in _ROLE_VARIABLES if name in variables), "")
    is_own = name in _OWN_VARIABLES
    try:
        text = variables.text(name) or ""
    except Unreadable as why:
        could_count = host in scope.candidates and (is_own or not scope.own_roles)
        if could_count and name != "role":  # So common a name may be another tool's.
            raise InputError(f"{variables.origin(name)}: cannot use {name}: {why}.") from None
        text = ""
    return _Name(text, [host], f"{variables.origin(name)}: {name}={text}", is_own)


def _spaced(name: str) -> str:
    return re.sub(r"[\W_]+", " ", name.lower())


def _labels(names: Iterable[_Name]) -> list[_Label]:
    labels = []
    for name in names:
        spaced = _spaced(name.text)
        words = "-".join(re.sub(_FILLER, " ", re.sub(r"\d+", " ", re.sub(_PRODUCT, " ", spaced))).split())
        pattern = rf"(?:(.+?)-)??({'|'.join(_WORDS.values())})s?(?:-?(?:node|host|server|machine)s?)?"
        if name.hosts and (match := re.fullmatch(pattern, words)):
            role = next(role for role, known in _WORDS.items() if re.fullmatch(known, match[2]))
            for_kubernetes = name.for_kubernetes or bool(re.search(_PRODUCT, spaced))
            labels.append(
                _Label(spaced, match[1] or "", match[2], role, name.hosts, name.source, for_kubernetes, name.is_group)
            )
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
