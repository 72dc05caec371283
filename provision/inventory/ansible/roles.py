"""Which hosts are control planes and workers: by group, else by variable, else by name."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from provision.inventory.ansible.templates import HostVariables, Unreadable
from provision.inventory.ansible.tree import Tree
from provision.inventory.ansible.words import OTHER_SOFTWARE, PRODUCT, ROLES, spaced
from provision.model.errors import InputError
from provision.model.hosts import Role
from provision.model.result import Note

_OWN_VARIABLES = ("kubernetes_role", "k8s_role", "kube_role")
_ROLE_VARIABLES = (*_OWN_VARIABLES, "node_role", "node_type", "role")
# These name other things too, above all the machine that runs Ansible.
_WEAK = ("controller", "control", "ctrl", "server")
_FIRST = r"\b(primary|first|main|init|initial)\b"
_FILLER = rf"{_FIRST}|\b(secondary|other|additional|extra|cluster|group|all|[a-z])\b"


@dataclass(frozen=True)
class Roles:
    members: Mapping[Role, list[str]]
    possible: Mapping[Role, list[str]]
    """The members if every owner's names counted, and weak words too. These may be several clusters."""
    notes: tuple[Note, ...] = ()
    doubt: str = ""
    """Why it is not clear which hosts are control planes."""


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
        return bool(re.search(OTHER_SOFTWARE, self.owner))

    @property
    def is_strong(self) -> bool:
        """It can only mean a control plane."""
        return self.role is Role.CONTROL_PLANE and self.word not in _WEAK and not self.is_foreign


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
        whole = [group for group in named if re.fullmatch(rf"{PRODUCT}( ?cluster)?", spaced(group))]
        candidates = [host for group in whole or ["all"] for host in tree.members(group)]
        own = _labels(_Name(group, tree.members(group)) for group in named)
        roles = {label.role for label in own if label.word != "server" and not label.is_foreign}
        return cls(whole, candidates, roles)

    def members(self, labels: list[_Label]) -> dict[Role, list[str]]:
        return _chosen(self.counted(labels))

    def counted(self, labels: list[_Label]) -> list[_Label]:
        inside = self.inside(labels)
        return [label for label in inside if self._counts(label, inside)]

    def inside(self, labels: list[_Label]) -> list[_Label]:
        candidates = set(self.candidates)
        narrowed = [
            replace(label, hosts=[h for h in label.hosts if h in candidates or label.role is Role.LOAD_BALANCER])
            for label in labels
        ]
        return [label for label in narrowed if label.hosts]

    def passed_over(self, labels: list[_Label]) -> Iterator[Note]:
        """For each name that looks like a role, the hosts that it leaves without one."""
        members = _chosen(counted := self.counted(labels))
        placed = {host for hosts in members.values() for host in hosts}
        for label in labels:
            is_needless = label.role is Role.LOAD_BALANCER and len(members[Role.CONTROL_PLANE]) < 2
            left = [host for host in label.hosts if host not in placed]
            if left and label.word != "server" and not is_needless:
                text = f"{label.source} gives {', '.join(left)} no role, since {self._why_not(label, left, counted)}."
                yield Note(text, warning=not label.is_foreign)

    def _counts(self, label: _Label, labels: list[_Label]) -> bool:
        if label.is_foreign or self._is_outranked(label):
            return False
        if not label.owner or label.for_kubernetes or self.cluster_groups:
            return True
        # lab_masters beside lab_workers is a cluster; billing_master, alone or beside billing_slaves, is not.
        return _has_workers(label, labels)

    def _is_outranked(self, label: _Label) -> bool:
        """Beside `k8s_master`, plain `workers` are ours, but `control` and `agents` could be anybody's."""
        is_vague = label.word in ("control", "agent", "slave") or not label.is_group
        has_own = label.role in self.own_roles or (is_vague and bool(self.own_roles - {Role.LOAD_BALANCER}))
        return has_own and not label.for_kubernetes

    def _why_not(self, label: _Label, hosts: list[str], counted: list[_Label]) -> str:
        if not set(hosts) & set(self.candidates):
            return f"only the hosts of {', '.join(self.cluster_groups)} can have one"
        if self._is_outranked(label):
            return "the groups named for Kubernetes give the roles"
        if not label.owner and (stronger := _stronger(label, counted)):
            return f"`{stronger.word}` is the surer word for that role"
        return "its prefix may mark something else" if label.owner else "it may mean every machine"


def find_roles(tree: Tree, variables: Mapping[str, HostVariables]) -> Roles:
    scope = _Scope.of(tree)
    labels, are_names_used = _all_labels(tree, variables, scope)
    counted = scope.counted(labels)
    # Every host's name and variable can cast doubt, even where a group gave its role.
    own_words = [_host_name(tree, host) for host in tree.hosts]
    for host in tree.hosts:
        with suppress(InputError):
            own_words.append(_role_variable(host, variables[host], scope))
    rivals = _rivals(counted, scope.inside(labels + _labels(own_words)))
    for weak in (label for label in rivals if not label.is_strong):
        if local := [host for host in weak.hosts if _is_local(host, variables[host])]:
            roles = find_roles(tree.only(tree.hosts.keys() - local), variables)
            note = Note(f"{weak.source} gives {', '.join(local)} no role, since it is the machine that runs Ansible.")
            return replace(roles, notes=(*roles.notes, note))
    notes = [Note("No group or variable names a control plane, so roles are taken from host names.")]
    return replace(_roles(counted, rivals), notes=(*(notes if are_names_used else ()), *scope.passed_over(labels)))


def roles_by_name(names: Mapping[str, str]) -> Roles:
    """For hosts that have only a name. `names` gives the text to read for each."""
    labels = _labels(_Name(text, [host], "the name") for host, text in names.items())
    return _roles(labels, _rivals(labels, labels))


def _roles(labels: list[_Label], rivals: list[_Label]) -> Roles:
    alike = [
        replace(label, owner="", word="master" if label.word in _WEAK and label.word != "server" else label.word)
        for label in labels
        if not label.is_foreign
    ]
    doubt = [f"{label.source} ({', '.join(label.hosts)})" for label in rivals]
    if rivals:
        doubt.insert(0, f"`{rivals[0].word}` may mean a control plane, or a machine such as the one that runs Ansible:")
    return Roles(_chosen(labels), _chosen(alike), doubt="\n".join(doubt))


def _all_labels(tree: Tree, variables: Mapping[str, HostVariables], scope: _Scope) -> tuple[list[_Label], bool]:
    """From groups, then variables, then names; and whether it took the names to find a control plane."""

    def without_role(labels: list[_Label]) -> set[str]:
        return tree.hosts.keys() - {host for hosts in scope.members(labels).values() for host in hosts}

    def with_variables(hosts: set[str]) -> list[_Label]:
        return groups + _labels(_role_variable(host, variables[host], scope) for host in tree.hosts if host in hosts)

    ours = {group for parent in _product_groups(tree) for group in tree.family(parent)}
    groups = _labels(
        _Name(name, tree.members(name), f"{group.origin}: {name}", name in ours, is_group=True)
        for name, group in tree.groups.items()
    )
    others = without_role(groups)
    others |= without_role(with_variables(others))  # A variable's strong word takes the role from a weak group.
    labels = with_variables(others)
    if scope.members(labels)[Role.CONTROL_PLANE]:
        return labels, False
    labels += _labels(_host_name(tree, host) for host in tree.hosts if host in others)
    return labels, bool(scope.members(labels)[Role.CONTROL_PLANE])


def _rivals(counted: list[_Label], everything: list[_Label]) -> list[_Label]:
    """A weak name for control planes, and another that gives other hosts, if neither clearly wins."""
    planes = set(_chosen(counted)[Role.CONTROL_PLANE])
    winners = [label for label in _control_planes(counted) if planes.issuperset(label.hosts)]
    weak = [label for label in counted if label.word in _WEAK and not label.is_foreign]
    weak = [label for label in weak if label.word != "server" or _has_agents(label, counted)]
    if not winners:
        return []
    first = winners[0]
    if first.is_strong:
        is_sure = any(not w.owner or w.for_kubernetes or _has_workers(w, counted) for w in winners)
        for label in weak:
            overlaps = not planes.isdisjoint(label.hosts)
            if planes.issuperset(label.hosts) or (overlaps and label.word == "server"):
                continue
            if overlaps or label.for_kubernetes or not is_sure:
                return [label, first]
        return []
    for label in weak:
        if label.word != first.word and label.owner == first.owner and set(label.hosts).isdisjoint(first.hosts):
            return [first, label]
    for label in everything:
        if label.is_strong and not planes.issuperset(label.hosts) and _could_be_ours(label, first, everything):
            return [first, label]
    return []


def _could_be_ours(strong: _Label, weak: _Label, labels: list[_Label]) -> bool:
    """A host named build-master is no reason to doubt [controllers], nor is [billing_master] to doubt [k8s_control]."""
    if strong.for_kubernetes:
        return True
    if weak.for_kubernetes:
        return strong.is_group and not strong.owner
    return strong.is_group or not strong.owner or _has_workers(strong, labels)


def _is_local(host: str, variables: HostVariables) -> bool:
    with suppress(Unreadable):
        if connection := variables.text("ansible_connection"):
            return connection.rpartition(".")[2] == "local"
    is_elsewhere = any(f"ansible_{old}{key}" in variables for old in ("", "ssh_") for key in ("host", "port"))
    return host in ("localhost", "127.0.0.1") and not is_elsewhere


def _host_name(tree: Tree, host: str) -> _Name:
    return _Name(host.partition(".")[0], [host], f"{tree.origins[host]}: the name")


def _product_groups(tree: Tree) -> list[str]:
    return [group for group in tree.groups if re.search(PRODUCT, spaced(group))]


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


def _labels(names: Iterable[_Name]) -> list[_Label]:
    labels = []
    for name in names:
        written = spaced(name.text)
        words = "-".join(re.sub(_FILLER, " ", re.sub(r"\d+", " ", re.sub(PRODUCT, " ", written))).split())
        pattern = rf"(?:(.+?)-)??({'|'.join(ROLES.values())})s?(?:-?(?:node|host|server|machine)s?)?"
        if name.hosts and (match := re.fullmatch(pattern, words)):
            role = next(role for role, known in ROLES.items() if re.fullmatch(known, match[2]))
            for_kubernetes = name.for_kubernetes or bool(re.search(PRODUCT, written))
            labels.append(
                _Label(written, match[1] or "", match[2], role, name.hosts, name.source, for_kubernetes, name.is_group)
            )
    return sorted(labels, key=lambda label: not re.search(_FIRST, label.name))


def _chosen(labels: list[_Label]) -> dict[Role, list[str]]:
    planes = _control_planes(labels)
    # db_master and jenkins_workers belong to something else, unless that is the only owner of a control plane.
    owners = {label.owner for label in planes}
    ours = {""} | (owners if len(owners) == 1 else set())
    control_planes = _hosts([label for label in planes if label.owner in ours])
    workers = [label for label in labels if label.role is Role.WORKER and label.owner in ours]
    if not any(label.word == "server" for label in planes):
        stronger = [label for label in workers if label.word in ("worker", "minion")][:1]
        workers = [label for label in workers if not _stronger(label, stronger)]
    if any(label.word != "node" for label in workers):  # Then `nodes` may mean every machine.
        workers = [label for label in workers if label.name == "kube node" or not _is_umbrella(label, control_planes)]
    balancers = _hosts([label for label in labels if label.role is Role.LOAD_BALANCER and label.owner in ours])
    spare = [host for host in balancers if host not in control_planes + _hosts(workers)]
    return {
        Role.CONTROL_PLANE: control_planes,
        Role.WORKER: _hosts(workers),
        Role.LOAD_BALANCER: spare if len(control_planes) > 1 else [],  # With one, it balances something else.
    }


def _control_planes(labels: list[_Label]) -> list[_Label]:
    """Those with the strongest kind of word that there is."""
    planes = [label for label in labels if label.role is Role.CONTROL_PLANE]
    return (
        [label for label in planes if label.is_strong]
        or [label for label in planes if label.word != "server"]
        or [label for label in planes if _has_agents(label, labels)]
    )


def _stronger(label: _Label, labels: list[_Label]) -> _Label | None:
    if label.word in _WEAK:
        return next((other for other in labels if other.is_strong), None)
    if label.word in ("agent", "slave") and not label.for_kubernetes:
        return next((other for other in labels if other.word in ("worker", "minion")), None)
    return None


def _has_agents(label: _Label, labels: list[_Label]) -> bool:
    """Any machine is a server. The word means a control plane only as k3s uses it, beside agents."""
    return any((other.owner, other.word) == (label.owner, "agent") for other in labels)


def _has_workers(label: _Label, labels: list[_Label]) -> bool:
    return any(other.owner == label.owner and other.word in ("worker", "node") for other in labels)


def _is_umbrella(label: _Label, control_planes: list[str]) -> bool:
    return label.word == "node" and any(host in control_planes for host in label.hosts)


def _hosts(labels: list[_Label]) -> list[str]:
    return list(dict.fromkeys(host for label in labels for host in label.hosts))
