"""Run the user's own playbooks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import Any

from provision.decide.cluster import decide
from provision.decide.refusals import check_inventory
from provision.engine.rehearsal import includes_in
from provision.engine.scope import RunOptions, RunVariables
from provision.engine.steps import Play, Step
from provision.engine.task import TaskTable
from provision.facts.networking import local_routes
from provision.files.jinja_filters import NoValue
from provision.inventory.settings import GROUP_NAMES
from provision.lab.access import Access
from provision.lab.building import API_SECONDS, non_destructive_runner
from provision.lab.session import Session, read_plays
from provision.machines import provider_of
from provision.model.result import Result
from provision.model.spec import ClusterSpec
from provision.remote.local import THIS_COMPUTER
from provision.tasks import TASKS


@dataclass(frozen=True)
class Playbooks:
    """Read and checked as soon as they are made."""

    access: Access
    paths: Sequence[Path]
    options: RunOptions
    plays: Sequence[Play]
    tasks: TaskTable

    @classmethod
    def checked(
        cls, access: Access, paths: Sequence[Path], options: RunOptions, tasks: TaskTable = TASKS
    ) -> "Playbooks":
        inventory = provider_of(access.inventory, lambda _: None).described() if paths else access.inventory
        variables = RunVariables(inventory, options, _ClusterVariables(access).by_name)
        return cls(access, paths, options, read_plays(variables, *paths, tasks=tasks), tasks)

    def run(self) -> Result:
        with self._session() as session:
            self.run_in(session)
        return session.reporter.result

    def run_in(self, session: Session) -> bool:
        """Returns whether anything changed."""
        if not self.paths:
            return False
        changes_before = session.reporter.result.changed
        _warn_of_our_group_names(session, self.plays)
        variables = RunVariables(session.inventory, self.options, _ClusterVariables(self.access).by_name)
        runner = (
            non_destructive_runner(session, refuse_conflicts=True) if self._builds_the_cluster else session.runner()
        )
        runner = replace(runner, variables=variables)
        plays, has_includes = self.plays, includes_in(self.plays)
        if has_includes:  # The facts settle which files are included, so those can be checked too.
            runner.run(replace(play, items=play.items[:1], quiet=True) for play in plays if _gathers(play))
        if has_includes or session.inventory.groups() != self.access.inventory.groups():
            plays = read_plays(variables, *self.paths, tasks=self.tasks)
        runner.run(plays)
        return session.reporter.result.changed > changes_before

    @cached_property
    def _builds_the_cluster(self) -> bool:
        tasks = [step.task for play in self.plays for step in play.steps]
        has_runtime = self.access.inventory.cluster.runtime
        return any({"cluster", "node"} & (task.needs if has_runtime else task.requires) for task in tasks)

    @contextmanager
    def _session(self) -> Iterator[Session]:
        inventory, named = self.access.inventory, {host for play in self.plays for host in play.hosts}
        delegates = {_delegate(step) for play in self.plays for step in play.steps} - {None}
        if self._builds_the_cluster:
            check_inventory(inventory)
            with self.access.session("run", inventory.hosts, reads_only=self.options.check) as session:
                yield session.with_lead()
            return
        may_need_all = includes_in(self.plays) or bool(delegates - {*THIS_COMPUTER})
        hosts = [host for host in inventory.hosts if host.name in named or may_need_all]
        with self.access.session(
            "run", hosts, allow_unreachable=may_need_all, reads_only=self.options.check
        ) as session:
            if named & session.unreachable.keys():
                raise session.unreachable_error()
            yield session


def _delegate(step: Step) -> str | None:
    return next(filter(None, (getattr(keys, "delegate_to", None) for keys in step.around.keywords)), None)


def _gathers(play: Play) -> bool:
    return any(isinstance(first, Step) and first.is_implied for first in play.items[:1])


def _warn_of_our_group_names(session: Session, plays: Sequence[Play]) -> None:
    inventory = session.inventory
    tree = inventory.ansible.tree if inventory.ansible else None
    for name, ours in inventory.groups().items():
        is_used = any(name in play.pattern and not play.is_built_in for play in plays)
        if tree and is_used and name in GROUP_NAMES[1:] and name in tree.groups and {*ours} - {*tree.members(name)}:
            text = f"In a play's hosts, {name} is provision's own group ({', '.join(ours)}), not the inventory's."
            session.reporter.note(text, warning=True)


class _ClusterVariables:
    """`cluster` and `node`. They take a look at every host, so that is done only if a template reads them."""

    def __init__(self, access: Access) -> None:
        self.by_name: Mapping[str, Callable[[str], Any]] = {"cluster": self._cluster, "node": self._node}
        self._access = replace(access, on_event=lambda _: None)
        self._spec: ClusterSpec | None = None
        self._lock = Lock()

    def _decided(self) -> ClusterSpec:
        with self._lock:
            if not self._spec:
                with self._access.session("find", self._access.inventory.hosts, reads_only=True) as connected:
                    session = connected.with_lead()
                    self._spec = decide(session.inventory, session.survey(API_SECONDS), local_routes()).cluster
            return self._spec

    def _cluster(self, _: str) -> dict[str, Any]:
        cluster = self._decided()
        return {**cluster.facts_for_users, "nodes": [self._node(node.host) for node in cluster.nodes]}

    def _node(self, host: str) -> Any:
        for node in self._decided().nodes:
            if node.host == host:
                return {"name": node.name, "role": node.role.value, "node_ip": str(node.node_ip)}
        return NoValue(hint=f"{host} is not a node")
