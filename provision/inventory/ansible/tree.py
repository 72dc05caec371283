"""Groups, hosts and their variables, whichever syntax they were written in."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from provision.model.errors import InputError


@dataclass(frozen=True)
class Variable:
    value: Any = field(repr=False)
    origin: str
    """The file and the line, for messages."""


Variables = dict[str, Variable]


@dataclass
class Group:
    origin: str = ""
    hosts: dict[str, None] = field(default_factory=dict)
    children: dict[str, None] = field(default_factory=dict)
    variables: Variables = field(default_factory=dict)
    priority: int = 1


@dataclass
class Tree:
    groups: dict[str, Group] = field(default_factory=lambda: {"all": Group(), "ungrouped": Group()})
    hosts: dict[str, Variables] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)
    """Where each host is first named."""
    warnings: list[str] = field(default_factory=list)

    def group(self, name: str, origin: str) -> Group:
        return self.groups.setdefault(name, Group(origin))

    def add_host(self, group: str, name: str, port: int | None, variables: Variables, origin: str) -> None:
        if name not in self.hosts:  # Ansible takes the port of name:port from a host's first mention only.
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

    def add_child(self, parent: str, child: str, origin: str) -> None:
        if child == "all" or parent in self.family(child):
            raise InputError(f"{origin}: {child} cannot be a child of {parent}, which it contains.")
        self.groups[parent].children[child] = None

    def set_variable(self, group: str, name: str, variable: Variable) -> None:
        if name != "ansible_group_priority":
            self.groups[group].variables[name] = variable
            return
        try:
            self.groups[group].priority = int(variable.value)
        except (TypeError, ValueError):
            raise InputError(f"{variable.origin}: {name} must be a whole number.") from None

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
        own = [name for name, group in self.groups.items() if host in group.hosts and name not in ("all", "ungrouped")]
        depths: dict[str, int] = {}
        level, depth = set(_reached(own or ["ungrouped"], self._parents)), 0
        while level:  # A group is as deep as the longest way down to it.
            depths |= dict.fromkeys(level, depth)
            level, depth = (
                {child for name in level for child in self.groups[name].children if child in depths},
                depth + 1,
            )
        return sorted(depths, key=lambda name: (depths[name], self.groups[name].priority, name))

    def _parents(self, child: str) -> list[str]:
        return [name for name, group in self.groups.items() if child in group.children and name != "all"]


def _reached(start: list[str], neighbours: Callable[[str], Iterable[str]]) -> list[str]:
    found = list(start)
    for name in found:  # The list grows as it is walked.
        found += [other for other in neighbours(name) if other not in found]
    return found
