"""What an earlier pod network or cluster left on a node."""

import shlex
from collections.abc import Iterator

from provision.cni.base import matches
from provision.cni.footprints import is_cni_link
from provision.cni.networks import ON_A_BRIDGE
from provision.doctor import steps
from provision.doctor.case import Case, Machine
from provision.doctor.cause import FaultStep, Layer, RepairContext, Sighting, cluster_cause, host_cause
from provision.doctor.steps import new_pod, write_config
from provision.model.change import Change

_ETCD_PORTS = (2379, 2380)
_OUR_OWN = ("pod", "kubelet.service", "crio-*")
# These only started the process, and run much else.
_PARENTS = ("ssh*", "user@*", "*getty@*", "cron*", "docker.*", "containerd.*", "cloud-*", "rc-local.*")


@cluster_cause(
    "port-held-by-other-process",
    Layer.KUBELET,
    "Stop and disable the service that holds the port.",
    explains=("kubelet-cannot-reach-api", "firewall-blocks-node-ports"),
    permanent=True,
)
def port_held(case: Case) -> Iterator[Sighting]:
    """Another program, such as MicroK8s or a packaged etcd, listens on a port that the cluster needs."""
    for machine in case.machines.values():
        plane, needed = machine.facts.kubernetes.control_plane, {10250: "the kubelet", 10248: "the kubelet"}
        if plane or case.examination.expected.roles.get(machine.name) == "control-plane":
            needed |= {plane.port if plane else 6443: "the API server", 10257: "the controller manager"}
            needed |= {10259: "the scheduler"} | dict.fromkeys(
                _ETCD_PORTS if not plane or plane.has_local_etcd else (), "etcd"
            )
        # On another address, a load balancer can share a port's number with the API server.
        served = {listener.port for listener in machine.vitals.listeners if matches(listener.owner, _OUR_OWN)}
        for listener in dict.fromkeys(machine.vitals.listeners):
            if listener.port in needed and listener.port not in served:
                summary = f"{listener.process} holds port {listener.port}, which {needed[listener.port]} needs"
                evidence = [f"it belongs to {listener.owner}", *machine.said("address already in use")]
                is_service = listener.owner.endswith(".service") and not matches(listener.owner, _PARENTS)
                advice = "" if is_service else f"End that process. It is shown by: ss -ltnp sport = {listener.port}"
                yield Sighting(summary, evidence, subject=listener.owner, advice=advice, host=machine.name)


@port_held.repair()
def stop_holder(context: RepairContext) -> Iterator[Change]:
    holder = context.sighting.subject
    unit = shlex.quote(holder)
    yield Change(f"systemctl disable {unit} || true\nsystemctl stop {unit}", f"stop and disable {holder}")
    if context.machine.is_member:
        yield steps.restart(context.machine, "kubelet")


@port_held.fault()
def plant_port_held(machine: Machine) -> Iterator[FaultStep]:
    """Let another service take the kubelet's port."""
    yield (
        "systemctl stop kubelet\n"
        "systemd-run --collect --unit=legacy-agent systemd-socket-activate --listen=10250 sleep infinity\n"
        f"{steps.until('ss -Hltn sport = 10250 | grep -q .', 20, 'the listener')}\nsystemctl start kubelet"
    )


@host_cause("stale-cni0-bridge", Layer.CNI, "Delete cni0, and recreate the node's pods.", permanent=True)
def stale_cni0_bridge(machine: Machine) -> Iterator[Sighting]:
    """A node that rejoins may get another share of the pod range, while its bridge keeps the old address."""
    bridge, share = machine.facts.links.get("cni0"), machine.node.pod_cidr if machine.node else None
    if bridge and share and machine.case.cni in ON_A_BRIDGE:
        for address in (address for address in bridge.addresses if address.network != share):
            summary = f"pods cannot start, because cni0 has {address}, outside this node's {share}"
            yield Sighting(summary, [f"cni0 should have {share[1]}", *machine.said("already has an IP address")])


@stale_cni0_bridge.repair(part_of_up=True)
def delete_bridge(context: RepairContext) -> Iterator[Change]:
    machine = context.machine
    share = machine.node.pod_cidr if machine.node else None
    noted = "".join(machine.facts.files.get(path, "") for path in context.case.network.state_files)
    if share and str(share[1]) not in noted:
        yield from write_config(machine)
    yield steps.delete_link(machine, "cni0")
    yield from steps.recreate(context.case, steps.networked_pods(machine))


@stale_cni0_bridge.fault(cni=ON_A_BRIDGE)
def plant_stale_cni0_bridge(machine: Machine) -> Iterator[FaultStep]:
    """Give cni0 another node's address."""
    other = list(machine.case.pod_ranges[0].subnets(new_prefix=24))[-1]
    yield f"ip link add cni0 up type bridge || ip address flush dev cni0; ip address add {other[1]}/24 dev cni0"
    yield from new_pod(machine)


@host_cause(
    "stale-vxlan-device",
    Layer.CNI,
    "Delete the old device, and restart the pod network's pod on that node.",
    explains=("vtep-mac-mismatch",),
    permanent=True,
)
def stale_vxlan_device(machine: Machine) -> Iterator[Sighting]:
    """Flannel and Cilium use the same UDP port, so the tunnel that one left keeps the other's from coming up."""
    name, port = next(((name, tunnel.port) for name, tunnel in machine.case.network.tunnels.items()), ("", None))
    own = machine.facts.links.get(name)
    for link in machine.facts.links.values():
        if port and link.name != name and link.vxlan_port == port and link.up and not (own and own.up):
            evidence = [f"{name} is {'down' if own else 'missing'}", *machine.said("address already in use")]
            yield Sighting(f"the old tunnel {link.name} holds UDP port {port}", evidence, subject=link.name)


@stale_vxlan_device.repair(part_of_up=True)
def delete_old_tunnel(context: RepairContext) -> Iterator[Change]:
    if is_cni_link(context.machine.facts, context.sighting.subject):  # Any other tunnel is the user's.
        yield steps.delete_link(context.machine, context.sighting.subject)
        yield from steps.recreate(context.case, steps.agent_pods(context.machine))


@stale_vxlan_device.fault(cni=("flannel",))
def plant_stale_vxlan_device(machine: Machine) -> Iterator[FaultStep]:
    """Put Cilium's tunnel on Flannel's port."""
    yield (
        "trap 'pkill -CONT -x flanneld' EXIT; pkill -STOP -x flanneld\n"  # It would make its own again at once.
        "ip link delete flannel.1; ip link add cilium_vxlan up type vxlan external dstport 8472"
    )
    yield from steps.recreate(machine.case, steps.agent_pods(machine))
