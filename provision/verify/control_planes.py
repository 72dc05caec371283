"""The checks for several control planes: etcd's members, and each API server behind the one address."""

import base64
import hashlib
import shlex
from collections.abc import Collection, Mapping, Sequence

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from provision.decide.existing import Existing
from provision.engine.reporter import Reporter
from provision.facts.etcd import observe_etcd
from provision.model import haproxy
from provision.model.errors import ClusterError
from provision.model.host_facts import HostFacts
from provision.model.paths import CA_CERTIFICATE, HAPROXY_CONFIG
from provision.model.result import Check
from provision.model.snapshot import EtcdMember, Snapshot
from provision.remote.fleet import Fleet, in_parallel
from provision.remote.pace import poll
from provision.remote.shell import Shell

ETCD_MEMBERS, API_SERVERS = "etcd-members", "api-servers"
# curl hangs up on any key but the pinned one, and each API server has its own. A balancer takes them in turn.
_TRY_EACH = f"""\
while read -r name pin; do
    for _ in $(seq "$tries"); do
        said=$(curl -fsS --noproxy '*' -m 5 --cacert {CA_CERTIFICATE} --pinnedpubkey "$pin" "$server/readyz" 2>&1) &&
            {{ echo "$name"; break; }} || [ $? = 90 ] || {{ echo "$said" >&2; break; }}
    done
done"""
_SECONDS = 30  # By now every API server is ready, and a balancer only has to notice.


def check_etcd(members: Sequence[EtcdMember], planes: Sequence[HostFacts], down: Collection[str]) -> Check:
    """`down` names the nodes that are known to be down, which are reported apart."""
    host_at = {
        str(host.kubernetes.control_plane.address): host.name for host in planes if host.kubernetes.control_plane
    }
    listed = {member.address for member in members}
    problems = {host: f"{host} is not among etcd's members" for at, host in host_at.items() if at not in listed}
    for member in members:
        name = host_at.get(member.address) or member.name or member.address
        if member.learner:
            problems[name] = f"the etcd member {name} has not finished joining"
        elif not member.healthy and name not in down:
            problems[name] = f"the etcd member {name} at {member.address} is not healthy"
    if not members:
        return Check(ETCD_MEMBERS, False, f"etcd on {planes[0].name} does not answer", (planes[0].name,))
    healthy = f"{sum(bool(member.healthy) for member in members)} of etcd's {len(members)} members are healthy"
    hosts = tuple(name for name in problems if name in host_at.values())
    return Check(ETCD_MEMBERS, not problems, "; ".join(problems.values()) or healthy, hosts)


def key_pin(control_plane: Shell) -> str:
    pem = control_plane.run("cat /etc/kubernetes/pki/apiserver.crt").stdout
    key = x509.load_pem_x509_certificate(pem).public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    return f"sha256//{base64.b64encode(hashlib.sha256(key).digest()).decode()}"


def check_api_servers(shell: Shell, server: str, pins: Mapping[str, str], takes_turns: bool) -> Check:
    """A virtual address, or a balancer with spare servers, does not take turns: it leads to only one at a time."""
    script = f"server={shlex.quote(server)} tries={4 * len(pins)}\n{_TRY_EACH}"
    stdin = "".join(f"{name} {pin}\n" for name, pin in pins.items())
    output = shell.run(script, stdin, check=False, log_as=f"reach each API server through {server}")
    reached = output.text.split()
    missed = [name for name in pins if name not in reached]
    if not reached or (missed and takes_turns):
        why = f": {output.complaint.splitlines()[-1]}" if output.stderr.strip() else ""
        return Check(API_SERVERS, False, f"{server} does not lead to {', '.join(missed)}{why}", tuple(missed))
    unseen = f"; it led to none of {', '.join(missed)}" if missed else ""
    return Check(API_SERVERS, True, f"{server} leads to a ready API server on {', '.join(reached)}{unseen}")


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
