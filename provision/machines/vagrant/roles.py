"""Roles from the names that Vagrantfiles give their machines."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from pydantic import TypeAdapter, ValidationError

from provision.inventory.ansible.clusters import clusters_by_name
from provision.inventory.ansible.roles import roles_by_name
from provision.model.errors import InputError
from provision.model.fields import Name
from provision.model.hosts import Role

# Short forms that would be too bold a guess in an Ansible inventory, which may list a whole company's hosts.
_SHORT = {"master": "m|kmaster|head|leader", "k8s-control": "kcontrol", "worker": "w|wk|work|n|kworker|knode"}
_MAY_LEAD = re.compile(r"(^|[-_])(server|manager|primary|main)(?![a-z])", re.I)


@dataclass(frozen=True)
class Guess:
    roles: Mapping[str, Role]
    is_clear: bool
    why: str = ""
    """What makes it unclear, where there is more to say than that names are missing."""

    def named(self, role: Role) -> list[str]:
        return [name for name, its in self.roles.items() if its is role]

    def __str__(self) -> str:
        groups = {role.replace("-", " "): names for role in Role if (names := self.named(role))}
        return "; ".join(f"{role}{'s' if len(names) > 1 else ''} {', '.join(names)}" for role, names in groups.items())


def guess_roles(names: list[str]) -> Guess:
    guess = _guess(names)
    for name in guess.roles:
        try:
            TypeAdapter(Name).validate_python(name)
        except ValidationError:
            raise InputError(
                f"The Vagrant machine {name!r} cannot name a node: use up to 63 letters, digits, dots and dashes."
            ) from None
    return guess


def _guess(names: list[str]) -> Guess:
    texts = {name: _spelt_out(name) for name in names}
    read = roles_by_name(texts)
    if len(clusters := clusters_by_name(texts, read)) > 1:
        listed = "; ".join(", ".join(cluster.hosts) for cluster in clusters)
        why = f"They seem to be {len(clusters)} clusters: {listed}."
        return replace(_guess(list(clusters[0].hosts)), is_clear=False, why=why)
    members = read.members
    roles = {name: role for role, found in members.items() for name in found}
    planes, workers = members[Role.CONTROL_PLANE], members[Role.WORKER]
    if planes and (workers or len(roles) == len(names)):
        return Guess(roles, is_clear=not read.doubt, why=read.doubt)
    candidates = workers or [name for name in names if name not in roles]
    planes = planes or [next(filter(_MAY_LEAD.search, names), candidates[0])]
    roles = dict.fromkeys(planes, Role.CONTROL_PLANE) | {name: Role.WORKER for name in candidates if name not in planes}
    return Guess(roles, is_clear=len(names) == 1, why=read.doubt)


def _spelt_out(name: str) -> str:
    name = name.lower().partition(".")[0]
    for word, short in _SHORT.items():
        name = re.sub(rf"^(?:k8s|kube)?[-_]?(?:{short})(?![a-z])", word, name)
    return name
