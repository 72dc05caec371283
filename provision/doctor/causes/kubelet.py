"""The kubelet."""

from collections.abc import Iterator
from contextlib import suppress
from ipaddress import IPv4Address
from urllib.parse import urlsplit

from provision.doctor import steps
from provision.doctor.case import Case, Machine
from provision.doctor.cause import FaultStep, Layer, RepairContext, Sighting, host_cause
from provision.doctor.causes.firewalls import accept_ahead_of, blocks_between
from provision.doctor.packets import Block, Packet, blocks
from provision.model.change import Change
from provision.model.paths import KUBELET_CONF


@host_cause("kubelet-flag-removed", Layer.KUBELET, "Drop the flag.", permanent=True)
def kubelet_flag_removed(machine: Machine) -> Iterator[Sighting]:
    """A package upgrade brought a kubelet that no longer has one of the flags that it is started with."""
    version, plane = machine.facts.programs.get("kubelet"), machine.case.control_plane
    too_new = version and plane and plane.version and version.series > plane.version.series
    advice = f"Install and hold kubelet {plane.version}: it may not be newer than the API." if plane and too_new else ""
    for flag in machine.vitals.kubelet.unknown_flags:
        evidence = [f"kubelet {version} does not have it", *machine.said("unknown flag")]
        yield Sighting(
            f"the kubelet does not start with {machine.kubelet_setting(flag)}", evidence, subject=flag, advice=advice
        )


@kubelet_flag_removed.repair()
def drop_flag(context: RepairContext) -> Iterator[Change]:
    yield steps.drop_kubelet_flag(context.machine, context.sighting.subject)
    if context.sighting.subject == context.machine.vitals.kubelet.unknown_flags[-1]:
        yield steps.restart(context.machine, "kubelet")


@kubelet_flag_removed.fault()
def plant_kubelet_flag_removed(machine: Machine) -> Iterator[FaultStep]:
    """Start the kubelet with a flag from before 1.24."""
    yield steps.set_kubelet_flag(machine, "network-plugin", "cni")
    yield steps.restart(machine, "kubelet")


def serving(case: Case) -> list[Machine]:
    """The control planes whose API server answers on the machine itself, and has not been moved off the usual port."""
    return [
        machine
        for machine in case.members
        if (plane := machine.facts.kubernetes.control_plane)
        and machine.vitals.answers.get(f"https://127.0.0.1:{plane.port}/readyz")
        and (plane.server == plane.own_server or plane.server != f"https://{plane.address}:6443")
    ]


@host_cause(
    "kubelet-cannot-reach-api",
    Layer.API,
    "Clear the path: let it through the firewall, or correct the server in kubelet.conf. Grant no RBAC.",
)
def kubelet_cannot_reach_api(machine: Machine) -> Iterator[Sighting]:
    """The API server is up, and this node has no way to it. Its pods' statuses freeze, and `kubectl logs` gives an
    "Authorization error"."""
    case, url = machine.case, f"{machine.server}/readyz"
    planes = serving(case)
    if name := machine.vitals.unresolved_server:
        knows_better = case.control_plane and case.control_plane.server != machine.server
        advice = "" if knows_better else f"Put {name} back in /etc/hosts or in DNS, or correct kubelet.conf."
        summary = f"its kubelet cannot reach the API server: {name}, the `server` in {KUBELET_CONF}, does not resolve"
        yield Sighting(summary, machine.said(name, by=("kubelet",)), subject=[], advice=advice)
        return
    if str(urlsplit(machine.server).hostname) in map(str, case.shared_addresses):
        return  # It is the control plane that is on the wrong address.
    if not case.lead and machine.vitals.answers.get(url, 0) is None:
        evidence = [f"{machine.server} takes no connection from here", *map(str, _blocks_alone(machine))]
        advice = "Run doctor on the control plane too, to tell a dead API server from a blocked path."
        if not case.examination.unreachable:
            yield Sighting("its kubelet cannot reach the API server", evidence, advice=advice)
    if not planes or (not case.cluster and machine.is_control_plane):
        return
    if machine.vitals.answers.get(url, 0) is None:
        found = [pair for p in planes for pair in blocks_between(machine, p, "tcp", _port(p))]
        own: list[Block] = [block for where, block in found if where is machine]
        works_elsewhere = any(p.vitals.answers.get(url, 1) for p in planes)
        # A firewall on the control plane, or an endpoint that is dead for everyone, is the cause that counts.
        if own or (not found and works_elsewhere and case.cluster):
            evidence = [f"{machine.server} takes no connection from here", *map(str, own)]
            summary, usual = "its kubelet cannot reach the API server", case.control_plane and case.control_plane.server
            if usual and machine.server != usual and not own:
                summary += f": `server` in {KUBELET_CONF} is {machine.server}, and should be {usual}"
            yield Sighting(summary, evidence, subject=own)
    elif machine.is_silent and (said := machine.said("use of closed network connection", by=("kubelet",))):
        yield Sighting("its kubelet is stuck on a dead connection to the API server", said)


@kubelet_cannot_reach_api.repair()
def clear_the_way(context: RepairContext) -> Iterator[Change]:
    machine, plane, blocks = context.machine, context.case.control_plane, context.sighting.subject
    for block in blocks or ():
        yield accept_ahead_of(block, "d", block.packet.destination, "traffic to the API server")
    if plane and machine.server != plane.server:
        expression = f"s|^( *server: ).*|\\1{plane.server}|"
        yield steps.edit(machine, [KUBELET_CONF], expression, f"point the kubelet at {plane.server}")
    elif blocks == []:  # Whatever is in the way, it is not on this host.
        return
    yield steps.restart(machine, "kubelet")


@kubelet_cannot_reach_api.fault(on="worker")
def plant_kubelet_cannot_reach_api(machine: Machine) -> Iterator[FaultStep]:
    """Reject a worker's connections to the API server."""
    plane = machine.case.control_plane
    assert plane
    yield f"iptables -w -I OUTPUT -p tcp -d {plane.address} --dport {plane.port} -j REJECT"


def _port(control_plane: Machine) -> int:
    plane = control_plane.facts.kubernetes.control_plane
    return plane.port if plane else 0


def _blocks_alone(machine: Machine) -> list[Block]:
    """With nothing known of the control plane but its URL."""
    server = urlsplit(machine.server)
    with suppress(ValueError):
        source, destination = IPv4Address(machine.lab_address), IPv4Address(server.hostname)
        return blocks(machine.vitals.chains, Packet("output", source, destination, "tcp", server.port or 443))
    return []
