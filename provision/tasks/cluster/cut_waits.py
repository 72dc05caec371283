"""Spare a node whose pods all start at once the waits that come only of their order."""

import shlex
from collections.abc import Iterator

from provision.engine.task import task
from provision.files.package import script_in
from provision.model.change import Change
from provision.model.paths import KUBECTL
from provision.model.spec import NodeSpec


def cut_waits(holds_the_old_leaders: bool = False) -> str:
    """The command. With several control planes, a leader may live on elsewhere."""
    script = script_in("tasks.cluster", "cut_waits.sh", KUBECTL=KUBECTL if holds_the_old_leaders else "")
    return f"systemd-run --quiet --collect sh -c {shlex.quote(script)} || true"


@task
def let_first_pods_retry(node: NodeSpec) -> Iterator[Change]:
    """A pod that starts before kube-proxy would wait up to 30 s for the API server."""
    if node.joining:
        yield Change(cut_waits(), "let pods that start before kube-proxy try again", by_hand="", outdates="nothing")
