"""Take one machine out of a running cluster."""

from dataclasses import replace

from provision.addons.local_path import observe_volumes
from provision.decide.cluster import decide
from provision.decide.removal import Removal, plan_removal
from provision.facts.networking import local_routes
from provision.inventory.settings import Inventory
from provision.lab.building import require_api
from provision.lab.consent import Consent
from provision.lab.session import Session
from provision.model.errors import InputError
from provision.model.hosts import Host, Role
from provision.model.snapshot import FRESH_LEASE_SECONDS, ClusterFacts, Snapshot
from provision.model.spec import Teardown
from provision.remote.pace import poll
from provision.tasks.cluster.draining import pods_lost_in_a_drain


def check_removable(inventory: Inventory, name: str) -> None:
    if name in (host.name for host in inventory.load_balancers):
        raise InputError(f"{name} is the load balancer, by whose address every node reaches the API.", [name])
    if [name] == [host.name for host in inventory.control_planes]:
        raise InputError(f"{name} is the only control plane. `provision reset` takes the whole cluster down.", [name])


def unlisted_host(session: Session, name: str) -> Host | None:
    """For a node that has been deleted from the inventory: its Node's address, with a control plane's user and key."""
    snapshot, cluster = require_api(session)
    lead, node = session.inventory.lead, cluster.nodes.get(name)
    is_listed_otherwise = any(host.kubernetes.node_name == name for host in snapshot.hosts.values())
    if is_listed_otherwise:
        host = next(host.name for host in snapshot.hosts.values() if host.kubernetes.node_name == name)
        raise InputError(f"The inventory lists the node {name} as {host}. Use that name.", [host])
    if not (node and node.address and node.ready):
        return None
    is_forwarded = lead.address != str(snapshot.hosts[lead.name].kubernetes.node_ip)
    role = Role.CONTROL_PLANE if node.is_control_plane else Role.WORKER
    own = {"name": name, "address": str(node.address), "role": role, "node_ip": None, "password": None}
    return lead.model_copy(update=own | ({"port": None} if is_forwarded else {}))


def remove(session: Session, name: str, listed: Host | None, consent: Consent, seconds: float) -> None:
    snapshot, cluster = require_api(session)
    lead = snapshot.hosts[session.inventory.lead.name]
    removal = plan_removal(name, listed, lead, snapshot, cluster)
    departure, reporter = removal.departure, session.reporter
    staying = session.with_inventory(session.inventory.without([name])).for_running_cluster()
    spec = decide(staying.inventory, snapshot, local_routes()).cluster
    spec = replace(spec, other_nodes=tuple(other for other in spec.other_nodes if other.name != departure.name))
    if session.inventory.cluster.untaint is None and spec.members == spec.control_planes:  # The last worker leaves.
        spec = replace(spec, nodes=tuple(replace(node, untaint=True) for node in spec.nodes))
    volumes = observe_volumes(session.observer.kubectl)
    claims = [volume.claim for volume in volumes if volume.claim and volume.node == departure.name]
    consent.require(_question(name, removal, cluster, claims), [name])

    teardown = Teardown((name,) if removal.resets else (), departures=(departure,))
    runner = staying.runner(spec, teardown, seconds)
    if name not in snapshot.hosts:
        _wait_for_a_sign(staying, departure.name)
    runner.run(staying.plays("remove.yml"))
    if removal.resets:
        leaving = session.inventory.without([host.name for host in session.inventory.hosts if host.name != name])
        runner.run(replace(session, inventory=leaving).plays("reset.yml"))
    elif name not in snapshot.hosts:
        reporter.note(
            f"{name} was not reached, so it was not reset. Run `kubeadm reset` there before it is used.", True
        )
    runner.run(staying.plays("removed.yml"))
    if listed:
        reporter.note(f"Take {name} out of {session.inventory.path.name}, or the next `up` joins it again.")
    if departure.etcd_members and len(spec.control_planes) % 2 == 0:
        reporter.note(f"{len(spec.control_planes)} control planes are left. An odd number is safer.", warning=True)
    if others := [other for other in session.unreachable if other != name]:
        reporter.note(f"Not reached, so not told of the change: {', '.join(others)}. `up` does that.", warning=True)
    staying.prove(seconds)


def _wait_for_a_sign(session: Session, name: str) -> None:
    """A machine that has only just died is still Ready, and a drain would wait minutes for its pods to end."""
    leases = set()

    def is_clear(seen: Snapshot) -> bool:
        if not (seen.cluster and (node := seen.cluster.nodes.get(name))):
            return True
        leases.add(node.lease_renewed)
        return len(leases) > 1 or not node.ready or seen.cluster.is_silent(name)

    with session.reporter.step(f"See whether {name} runs"):
        poll(session.observer.look_again, is_clear, 2 * FRESH_LEASE_SECONDS, every=2)


def _question(name: str, removal: Removal, cluster: ClusterFacts, claims: list[str]) -> str:
    departure = removal.departure
    bare = pods_lost_in_a_drain(departure.name, cluster)
    steps = {
        "moves its pods off, and deletes its Node": departure.has_node,
        f"deletes these pods, which nothing starts again: {', '.join(bare)}": bare,
        f"leaves these claims with a volume that no other node has: {', '.join(claims)}": claims,
        "removes its etcd member": departure.etcd_members,
        "resets the machine, and with it what its pods kept in emptyDir volumes": removal.resets,
    }
    lines = [f"  {step}" for step, applies in steps.items() if applies]
    return "\n".join([f"You asked to remove {name}. No save is made. That:", *(lines or ["  tidies up after it"])])
