"""The part of the proof that is for several control planes, or one behind a load balancer."""

from provision.decide.existing import Existing
from provision.engine.reporter import Reporter
from provision.facts.etcd import observe_etcd
from provision.model import haproxy
from provision.model.errors import ClusterError
from provision.model.paths import HAPROXY_CONFIG
from provision.model.result import Check
from provision.model.snapshot import Snapshot
from provision.remote.fleet import Fleet, in_parallel
from provision.remote.waiting import poll
from provision.verify.control_planes import check_api_servers, check_etcd, key_pin

_SECONDS = 30  # By now every API server is ready, and a balancer only has to notice.


def prove_control_planes(fleet: Fleet, snapshot: Snapshot, existing: Existing, reporter: Reporter) -> None:
    planes = [snapshot.hosts[name] for name in existing.members if snapshot.hosts[name].kubernetes.control_plane]
    nodes = snapshot.cluster.nodes.values() if snapshot.cluster else ()
    is_ours = any(haproxy.has_block(host.files.get(HAPROXY_CONFIG, "")) for host in snapshot.hosts.values())
    if not (existing.endpoint and (is_ours or sum(node.is_control_plane for node in nodes) > 1)):
        return
    lead, plane = fleet[planes[0].name], planes[0].kubernetes.control_plane
    assert plane
    names = {member.node_name for member in existing.members.values()}
    down = [node.name for node in nodes if node.name not in names and not node.ready]
    with reporter.step("Try each control plane"):
        pins = dict(in_parallel(lambda host: (host.name, key_pin(fleet[host.name])), planes))

        def look() -> list[Check]:
            etcd = [check_etcd(observe_etcd(lead), planes, down)] if plane.has_local_etcd else []
            return [*etcd, check_api_servers(lead, f"https://{existing.endpoint}", pins, is_ours)]

        checks = poll(look, lambda checks: all(check.ok for check in checks), _SECONDS, every=1)
        reporter.record(checks=(*reporter.result.checks, *checks))
        if failed := [check for check in checks if not check.ok]:
            details = "\n".join(check.detail for check in failed)
            raise ClusterError(f"The control planes do not all work: {details}", failed[0].hosts)
