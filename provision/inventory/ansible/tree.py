"""Groups, hosts and their variables, whichever syntax they were written in."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from provision.model import limits
from provision.model.errors import InputError


@dataclass(frozen=True)
class Variable:
    value: Any = field(repr=False)
    origin: str
    """The file and the line, for messages."""
    trim_blocks: bool = True
    """In its templates, the line break after a {% %} tag is dropped."""


Variables = dict[str, Variable]


@dataclass
class Group:
    origin: str = ""
    hosts: dict[str, None] = field(default_factory=dict)
    children: dict[str, None] = field(default_factory=dict)
    parents: dict[str, None] = field(default_factory=dict)
    variables: Variables = field(default_factory=dict)
    priority: int = 1


@dataclass
class Tree:
    groups: dict[str, Group] = field(default_factory=lambda: {"all": Group(), "ungrouped": Group()})
    hosts: dict[str, Variables] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)
    """Where each host is first named."""
    warnings: list[str] = field(default_factory=list)
    _listed_in: dict[str, dict[str, None]] = field(default_factory=dict)
    _entries: int = 0

    def group(self, name: str, origin: str) -> Group:
        if name not in self.groups and len(self.groups) >= limits.GROUPS:
            raise InputError(f"{origin}: the inventory has more than {limits.GROUPS} groups.")
        return self.groups.setdefault(name, Group(origin))

    def add_host(self, group: str, name: str, port: int | None, variables: Variables, origin: str) -> None:
        self._count(1 + len(variables), origin)
        if name not in self.hosts:  # Ansible takes the port of name:port from a host's first mention only.
            if len(self.hosts) == limits.HOSTS:
                raise InputError(f"{origin}: the inventory has more than {limits.HOSTS} hosts.")
            self.hosts[name] = {"ansible_port": Variable(port, origin)} if port else {}
            self.origins[name] = origin
        for key in ("ansible_host", "ansible_ssh_host"):
            if (old := self.hosts[name].get(key)) and (new := variables.get(key)) and old.value != new.value:
                self.warnings.append(
                    f"{new.origin}: {name} has another {key} in {old.origin}. The last counts; "
                    "if they are two machines, give each its own name."
                )
        self.hosts[name] |= variables
        self.groups[group].hosts[name] = None
        self._listed_in.setdefault(name, {})[group] = None

    def add_child(self, parent: str, child: str, origin: str) -> None:
        above = self._with_parents([parent], origin)
        self._count(len(above), origin)
        if child == "all" or child in above:
            raise InputError(f"{origin}: {child} cannot be a child of {parent}, which it contains.")
        self.groups[parent].children[child] = None
        if parent != "all":
            self.groups[child].parents[parent] = None

    def set_variable(self, group: str, name: str, variable: Variable) -> None:
        if name != "ansible_group_priority":
            self.groups[group].variables[name] = variable
            return
        try:
            self.groups[group].priority = int(variable.value)
        except (TypeError, ValueError, OverflowError):
            raise InputError(f"{variable.origin}: {name} must be a whole number.") from None

    def only(self, hosts: Collection[str]) -> "Tree":
        """As if it listed no other hosts."""
        groups = {
            name: replace(group, hosts={host: None for host in group.hosts if host in hosts})
            for name, group in self.groups.items()
        }
        return replace(self, groups=groups, hosts={host: found for host, found in self.hosts.items() if host in hosts})

    def family(self, group: str) -> list[str]:
        """A group and all that it contains, nearest first."""
        return _reached([group], lambda name: self.groups.get(name, Group()).children)

    def members(self, group: str) -> list[str]:
        if group == "all":
            return list(self.hosts)
        if group == "ungrouped":
            return [host for host in self.hosts if self.groups_of(host) == ["ungrouped"]]
        return list(dict.fromkeys(host for name in self.family(group) for host in self.groups[name].hosts))

    def groups_of(self, host: str) -> list[str]:
        """Its groups but `all`, from the one whose variables count least to the one whose count most."""
        own = [name for name in self._listed_in[host] if name not in ("all", "ungrouped")]
        depths: dict[str, int] = {}
        level, depth = set(self._with_parents(own or ["ungrouped"], self.origins[host])), 0
        while level:  # A group is as deep as the longest way down to it.
            depths |= dict.fromkeys(level, depth)
            level, depth = {name for name in depths if not level.isdisjoint(self.groups[name].parents)}, depth + 1
        return sorted(depths, key=lambda name: (depths[name], self.groups[name].priority, name))

    def _with_parents(self, groups: list[str], origin: str) -> list[str]:
        found = _reached(groups, lambda name: self.groups[name].parents)
        if len(found) > limits.GROUPS_OF_A_HOST:
            raise InputError(
                f"{origin}: this is in more than {limits.GROUPS_OF_A_HOST} groups, their parents included."
            )
        return found

    def _count(self, entries: int, origin: str) -> None:
        self._entries += entries
        if self._entries > limits.ENTRIES:
            raise InputError(f"{origin}: the inventory expands to more than {limits.ENTRIES} entries.")


def _reached(start: list[str], neighbours: Callable[[str], Iterable[str]]) -> list[str]:
    found, seen = list(start), set(start)
    for name in found:  # The list grows as it is walked.
        found += (new := [other for other in neighbours(name) if other not in seen])
        seen.update(new)
    return found
