"""etcd, the controllers and the load balancer."""

from collections.abc import Iterator
from urllib.parse import urlsplit

from provision.diagnosis.case import Case, Machine
from provision.diagnosis.rule import Cause, Layer, cluster_rule, host_rule
from provision.diagnosis.rules.kubelet import serving
from provision.model.cluster_facts import ELECTED

_RECENT_SECONDS = 1800
_CORRUPTION = ("freepages", "snapshot file doesn't exist", "crc mismatch", "invalid database", "failed to recover v3")


@host_rule(
    "etcd-data-corrupt",
    Layer.STATIC_POD,
    "Copy /var/lib/etcd aside. Then bring a save back with `provision restore`, restore an etcd snapshot of your own, "
    "or rebuild.",
    lasting=True,
)
def etcd_data_corrupt(machine: Machine) -> Iterator[Cause]:
    """A hard power-off damaged etcd's files. It does not start, and so neither does the API server."""
    damaged, said = machine.vitals.etcd_file_is_damaged, machine.said(*_CORRUPTION, by=("etcd",))
    if "etcd" not in machine.vitals.processes and (damaged or said):
        evidence = ["member/snap/db does not begin as a database does"] * damaged + said
        saves = [f"provision has the save {save.name}" for save in machine.facts.saves[-3:]]
        yield Cause("etcd's data is damaged", [*evidence, *saves])


@cluster_rule("stale-etcd-member", Layer.STATIC_POD, "Remove that member, while the others have a quorum.")
def stale_etcd_member(case: Case) -> Iterator[Cause]:
    """etcd still counts a control plane that was rebuilt or never finished joining, so none can join in its place."""
    members = case.lead.vitals.etcd_members if case.lead else ()
    for member in members if len(members) > 1 else ():
        for machine in case.machines.values():
            has_etcd = "etcd" in machine.vitals.static_pods or machine.facts.kubernetes.has_etcd_data
            if member.address in map(str, machine.addresses) and not has_etcd:
                evidence = [
                    f"etcd lists {member.address} as a member",
                    "the machine has neither etcd.yaml nor its data",
                ]
                yield Cause("etcd counts it as a member, and it runs none", evidence, subject=member, host=machine.name)


@host_rule(
    "leader-election-lost",
    Layer.STATIC_POD,
    "Give the machine a faster disk or more CPU. Longer leases, which --fix sets, only make stalls harmless.",
)
def leader_election_lost(machine: Machine) -> Iterator[Cause]:
    """The scheduler and the controller manager exit when they cannot renew their lease for ten seconds. A VM that
    stalls on its disk or CPU makes them crash together, while the API server stays up."""
    containers = {
        p.labels.get("component"): p.containers[0] for p in machine.pods if p.owner == "Node" and p.containers
    }
    api = containers.get("kube-apiserver")
    lost = {
        name: container
        for name in ELECTED
        if (container := containers.get(name))
        and container.last_crash
        and machine.vitals.now - container.last_crash < _RECENT_SECONDS
        and api
        and (api.running_since or float("inf")) < container.last_crash
        and machine.said("leaderelection lost", "failed to renew lease", by=(name,))
    }
    if lost:
        waits = ", ".join(f"{kind} {share:.0f}%" for kind, share in machine.vitals.kernel.pressure.items())
        evidence = [
            *(f"{name} has restarted {container.restarts} times" for name, container in lost.items()),
            "the API server stayed up",
            *machine.said("leaderelection lost", "failed to renew lease"),
            *machine.said("slow fdatasync", by=("etcd",)),
            *[f"time spent waiting lately: {waits}"] * bool(waits),
        ]
        looping = any(container.restarts > 2 or not container.running_since for container in lost.values())
        yield Cause(
            "the machine stalls, and its controllers lose their leases", evidence, "error" if looping else "warning"
        )


@cluster_rule(
    "ha-load-balancer-broken",
    Layer.API,
    "On the load balancer, use mode tcp with `option httpchk GET /readyz` and `check check-ssl verify none` on each "
    "server, without ssl-hello-chk. Then reload it.",
    explains=("kubelet-cannot-reach-api",),
)
def ha_load_balancer_broken(case: Case) -> Iterator[Cause]:
    """The API servers answer, but not through the address that the nodes use for them."""
    planes = serving(case)
    own = {f"https://{p.address}:{p.port}" for m in case.members if (p := m.facts.kubernetes.control_plane)}
    for machine in planes:
        assert machine.facts.kubernetes.control_plane
        endpoint = machine.facts.kubernetes.control_plane.server
        if endpoint not in own and not machine.vitals.answers.get(f"{endpoint}/readyz", 1):
            balancers = (
                m.name for m in case.machines.values() if str(urlsplit(endpoint).hostname) in map(str, m.addresses)
            )
            evidence = [f"{machine.name} answers directly, and gets no answer from {endpoint}"]
            yield Cause("the load balancer does not pass the API on", evidence, host=next(balancers, machine.name))
