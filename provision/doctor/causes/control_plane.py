"""etcd, the controllers and the load balancer."""

import json
from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import urlsplit

from provision.doctor import steps
from provision.doctor.case import Case, Machine
from provision.doctor.cause import FaultStep, Layer, OutOfReachError, RepairContext, Sighting, cluster_cause, host_cause
from provision.doctor.causes.kubelet import serving
from provision.doctor.steps import set_flags
from provision.facts.etcd import ETCD, ETCD_API
from provision.model.change import Change
from provision.model.snapshot import ELECTED, LONG_LEASES

_RECENT_SECONDS = 1800
_USUAL_QUOTA = 2 << 30
_CORRUPTION = ("freepages", "snapshot file doesn't exist", "crc mismatch", "invalid database", "failed to recover v3")


@host_cause(
    "etcd-data-corrupt",
    Layer.STATIC_POD,
    "Copy /var/lib/etcd aside. Then bring a save back with `provision restore`, restore an etcd snapshot of your own, "
    "or rebuild.",
    permanent=True,
)
def etcd_data_corrupt(machine: Machine) -> Iterator[Sighting]:
    """A hard power-off damaged etcd's files. It does not start, and so neither does the API server. Or it starts, and
    raises the alarm CORRUPT."""
    evidence = ["etcd has raised its CORRUPT alarm"] if "CORRUPT" in machine.vitals.etcd_alarms else []
    if "etcd" not in machine.vitals.processes:
        if machine.vitals.etcd_file_is_damaged:
            evidence.append("member/snap/db does not begin as a database does")
        evidence += machine.said(*_CORRUPTION, by=("etcd",))
    if evidence:
        saves = [f"provision has the save {save.name}" for save in machine.facts.saves[-3:]]
        yield Sighting("etcd's data is damaged", [*evidence, *saves])


def _quota(machine: Machine) -> int:
    pod = machine.vitals.static_pods.get("etcd")
    return int(pod.flags.get("quota-backend-bytes", 0) if pod else 0) or _USUAL_QUOTA


@host_cause(
    "etcd-out-of-space",
    Layer.STATIC_POD,
    "Compact and defragment etcd, raise its quota if it is still more than half full, and disarm the alarm.",
    explains=("leader-election-lost", "kubelet-cannot-reach-api"),
    permanent=True,
)
def etcd_out_of_space(machine: Machine) -> Iterator[Sighting]:
    """At its quota etcd raises the alarm NOSPACE, and stores nothing more until that is disarmed. The cluster can be
    read but not changed, and every lease runs out."""
    if "NOSPACE" in machine.vitals.etcd_alarms:
        quota = f"its quota is {_quota(machine) >> 20} MiB (--quota-backend-bytes={_quota(machine)})"
        evidence = [f"its database has {machine.vitals.etcd_bytes >> 20} MiB", *machine.said("space exceeded")]
        yield Sighting(f"etcd has raised its NOSPACE alarm: {quota}", evidence)


@etcd_out_of_space.repair()
def make_room(context: RepairContext) -> Iterator[Change]:
    """Only old versions of objects go."""
    machine, quota = context.machine, _quota(context.machine)
    larger = max(2 * quota, _USUAL_QUOTA)
    status = (
        f"""{ETCD_API}\nstatus() {{ etcd_api maintenance/status {{}} | sed -E 's/.*"'$1'": ?"([0-9]+).*/\\1/'; }}"""
    )
    compact = 'etcd_api kv/compaction "{\\"physical\\": true, \\"revision\\": $(status revision)}" || true'
    yield Change(f"{status}\n{compact}\netcd_api maintenance/defragment {{}}", "compact and defragment etcd")
    is_back = f"pgrep -f '^etcd .*quota-backend-bytes={larger}' > /dev/null && etcd_api maintenance/status {{}}"
    raised = set_flags(machine, "etcd", {"quota-backend-bytes": larger})
    restart = steps.restart_static_pods(machine, "etcd")
    yield replace(
        raised,
        script=f"{ETCD_API}\n{raised.script}\n{restart.script}\n{steps.until(is_back, 300, 'etcd to start again')}",
        summary=f"if it is still more than half full, raise its quota to {larger >> 20} MiB and {restart.summary}",
        unless=f'{status}\n[ "$(status dbSize)" -lt {quota // 2} ]',
    )
    disarm = (
        """for member in $(etcd_api maintenance/alarm {} | grep -oE '"memberID": ?"[0-9]+' | grep -o '[0-9]*$'); do\n"""
        """etcd_api maintenance/alarm '{"action": "DEACTIVATE", "alarm": "NOSPACE", "memberID": "'$member'"}'\ndone"""
    )
    yield Change(f"{ETCD_API}\n{disarm}", "disarm the alarm", retry_on="curl")
    yield steps.restart_static_pods(machine, *ELECTED)


@cluster_cause("stale-etcd-member", Layer.STATIC_POD, "Remove that member, while the others have a quorum.")
def stale_etcd_member(case: Case) -> Iterator[Sighting]:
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
                yield Sighting(
                    "etcd counts it as a member, and it runs none", evidence, subject=member, host=machine.name
                )


@stale_etcd_member.repair()
def remove_member(context: RepairContext) -> Iterator[Change]:
    """etcd itself refuses a removal that would cost it its quorum."""
    member, lead = context.sighting.subject, context.case.lead
    assert lead
    script = f"{ETCD}\netcd remove '{json.dumps({'ID': str(int(member.id))})}'"
    yield Change(script, f"remove the etcd member at {member.address}", on=lead.name)


@stale_etcd_member.fault(on="worker")
def plant_stale_etcd_member(machine: Machine) -> Iterator[FaultStep]:
    """Leave the etcd member of a join that never finished. It has no vote, so the quorum holds."""
    member = json.dumps({"peerURLs": [f"https://{machine.lab_address}:2380"], "isLearner": True})
    yield steps.on_the_api(machine.case, f"{ETCD}\netcd add '{member}'", "")


@host_cause(
    "leader-election-lost",
    Layer.STATIC_POD,
    "Give the machine a faster disk or more CPU. Longer leases, which --fix sets, only make stalls harmless.",
)
def leader_election_lost(machine: Machine) -> Iterator[Sighting]:
    """The scheduler and the controller manager exit when they cannot renew their lease for ten seconds. A VM that
    stalls on its disk or CPU makes them crash together, while etcd and the API server stay up."""
    containers = {
        p.labels.get("component"): p.containers[0] for p in machine.pods if p.owner == "Node" and p.containers
    }
    api, etcd = containers.get("kube-apiserver"), containers.get("etcd")
    lost = {
        name: container
        for name in ELECTED
        if (container := containers.get(name))
        and container.last_crash
        and machine.vitals.now - container.last_crash < _RECENT_SECONDS
        and api
        and all((server.running_since or float("inf")) < container.last_crash for server in (api, etcd or api))
        and machine.said("leaderelection lost", "failed to renew lease", by=(name,))
    }
    if lost:
        waits = ", ".join(f"{kind} {share:.0f}%" for kind, share in machine.vitals.kernel.pressure.items())
        evidence = [
            *(f"{name} has restarted {container.restarts} times" for name, container in lost.items()),
            "the API server stayed up",
            *machine.said("leaderelection lost", "failed to renew lease"),
            *machine.said("slow fdatasync", by=("etcd",)),
        ]
        if waits:
            evidence.append(f"time spent waiting lately: {waits}")
        looping = any(container.restarts > 2 or not container.running_since for container in lost.values())
        summary = "the machine stalls, and its controllers lose their leases"
        yield Sighting(summary, evidence, "error" if looping else "warning", is_presumed=True)


@leader_election_lost.repair(part_of_up=True)
def lengthen_leases(context: RepairContext) -> Iterator[Change]:
    machine = context.machine
    for pod in ELECTED:
        if "leader-elect-lease-duration" not in machine.vitals.static_pods[pod].flags:
            yield replace(set_flags(machine, pod, LONG_LEASES), summary=f"give {pod} a lease of two minutes")
            if len(machine.vitals.etcd_members) == 1:  # Nobody else can lead, so the old lease need not run out.
                delete = ("delete", "lease", "-n", "kube-system", pod, "--ignore-not-found")
                yield steps.kubectl(context.case, *delete, summary=f"end the old lease of {pod}")


@leader_election_lost.fault(on="control-plane")
def plant_leader_election_lost(machine: Machine) -> Iterator[FaultStep]:
    """Freeze etcd until the controllers lose their leases, as a stalled disk does."""
    if "leader-elect-lease-duration" in machine.vitals.static_pods["kube-scheduler"].flags:
        raise OutOfReachError("this cluster's leases have been made long enough to outlast it")
    wait = steps.until('[ -z "$(ps -o pid= -p "$leaders")" ]', 60, "the controllers to exit")
    yield (
        f"leaders=$(echo {steps.pids('kube-controller-manager', 'kube-scheduler')}); etcd={steps.pids('etcd')}\n"
        f"trap 'kill -CONT $etcd' EXIT; kill -STOP $etcd\n{wait}"
    )
    query = "k get pods -n kube-system -l component=kube-scheduler -o yaml | grep -q 'reason: Error'"
    yield steps.on_the_api(machine.case, steps.until(query, 90, "the kubelet to report it"), "")


@cluster_cause(
    "ha-load-balancer-broken",
    Layer.API,
    "On the load balancer, use mode tcp with `option httpchk GET /readyz` and `check check-ssl verify none` on each "
    "server, without ssl-hello-chk. Then reload it.",
    explains=("kubelet-cannot-reach-api",),
)
def ha_load_balancer_broken(case: Case) -> Iterator[Sighting]:
    """The API servers answer, but not through the address that the nodes use for them."""
    planes = serving(case)
    own = {f"https://{p.address}:{p.port}" for m in case.members if (p := m.facts.kubernetes.control_plane)}
    for machine in planes:
        assert machine.facts.kubernetes.control_plane
        endpoint = machine.facts.kubernetes.control_plane.server
        if machine.vitals.unresolved_server:  # The load balancer may be fine.
            continue
        if endpoint not in own and not machine.vitals.answers.get(f"{endpoint}/readyz", 1):
            balancers = (
                m.name for m in case.machines.values() if str(urlsplit(endpoint).hostname) in map(str, m.addresses)
            )
            evidence = [f"{machine.name} answers directly, and gets no answer from {endpoint}"]
            yield Sighting("the load balancer does not pass the API on", evidence, host=next(balancers, machine.name))
