"""The pod range, against the nodes' and the Services'."""

from collections.abc import Iterator
from dataclasses import replace
from ipaddress import IPv4Address, IPv4Network

from provision.cni.footprints import is_cni_link
from provision.cni.networks import INSTALLABLE, NETWORKS, ON_A_BRIDGE
from provision.decide.ranges import choose_ranges, node_claims
from provision.doctor import steps
from provision.doctor.case import Case, Machine
from provision.doctor.cause import FaultStep, Layer, RepairContext, Sighting, cluster_cause, host_cause
from provision.doctor.causes.flannel import flannel_network
from provision.doctor.steps import set_flags, wait_for_node
from provision.model.change import Apply, Change, Run
from provision.model.host_facts import Route
from provision.model.paths import STATIC_PODS

_WITH_POOLS = tuple(name for name, network in NETWORKS.items() if network.pool_kind)
_MOVE_THE_POOL = (
    f"With {' or '.join(_WITH_POOLS).title()}, add a pool that overlaps nothing and recreate the pods. "
    "Other pod networks need: provision up --rebuild --pod-cidr RANGE."
)


def _pools(case: Case) -> list[IPv4Network]:
    """Other pod networks may take no notice of the range that kubeadm was given."""
    return case.pod_ranges if case.cni in INSTALLABLE else []


def vital_addresses(machine: Machine) -> dict[IPv4Address, str]:
    """Those that a node cannot do without, each with what it is."""
    gateways = (route.via for route in machine.facts.routes if route.via and not route.network.prefixlen)
    return {
        **{address: "a resolver" for address in machine.facts.resolvers if not address.is_loopback},
        **dict.fromkeys(gateways, "the gateway"),
        **{other.lab_address: other.name for other in machine.case.machines.values() if other.lab_address},
    }


@host_cause(
    "pod-cidr-overlaps-host",
    Layer.RUNTIME,
    f"Remove the route that takes a node's traffic. {_MOVE_THE_POOL}",
    explains=("kubelet-cannot-reach-api", "firewall-blocks-node-ports", "mtu-too-large"),
)
def pod_cidr_overlaps_host(machine: Machine) -> Iterator[Sighting]:
    """The pods' range holds the address of a node, a gateway or a resolver, so traffic for it goes to the pods.
    The 192.168.0.0/16 of many tutorials holds Vagrant's usual network."""
    routes = [route for route in machine.facts.routes if route.table == "main"]
    for address, what in vital_addresses(machine).items():
        taken = max((r for r in routes if address in r.network), key=lambda r: r.network.prefixlen, default=None)
        to_pods = taken and (is_cni_link(machine.facts, taken.link) or str(taken.link).startswith("cni"))
        if taken and to_pods and address not in machine.addresses:
            evidence = [f"the route {taken.network} leads to {taken.link}", *machine.said("no route to host")]
            yield Sighting(f"its traffic for {what} ({address}) goes to the pods", evidence, subject=taken)
            return
    for pool in _pools(machine.case):
        if inside := [f"it holds {ip} ({what})" for ip, what in vital_addresses(machine).items() if ip in pool]:
            yield Sighting(f"the pod range {pool} overlaps the machines' own network", inside[:3], subject=pool)


@pod_cidr_overlaps_host.fault(on="worker")
def plant_pod_cidr_overlaps_host(machine: Machine) -> Iterator[FaultStep]:
    """Route the control plane's address to a pod bridge."""
    assert machine.case.lead
    yield f"ip link add cni8 up type bridge || true; ip route add {machine.case.lead.lab_address} dev cni8"


@cluster_cause("pod-cidr-overlaps-service", Layer.CNI, _MOVE_THE_POOL)
def pod_cidr_overlaps_service(case: Case) -> Iterator[Sighting]:
    """A pod and a Service can get the same address. DNS then answers on CoreDNS's pod address, and not on its
    Service's."""
    services = case.control_plane and case.control_plane.service_cidr
    for pool in _pools(case):
        if services and pool.overlaps(services):
            evidence = [f"Services have {services}"]
            yield Sighting(
                f"the pod range {pool} overlaps the Services'", evidence, subject=pool, host=case.host_of(None)
            )


@pod_cidr_overlaps_host.repair()
@pod_cidr_overlaps_service.repair()
def end_overlap(context: RepairContext) -> Iterator[Change]:
    subject = context.sighting.subject
    if not isinstance(subject, Route):
        yield from _move_pool(context, subject)
    elif pool := next((pool for pool in context.case.pod_ranges if subject.network.subnet_of(pool)), None):
        yield from _move_pool(context, pool)
    else:
        yield Run("ip", "route", "delete", subject.network, "dev", subject.link)


@pod_cidr_overlaps_service.fault(on="control-plane", cni=_WITH_POOLS)
def plant_pod_cidr_overlaps_service(machine: Machine) -> Iterator[FaultStep]:
    """Give the pod network a pool inside the Service range."""
    case, plane = machine.case, machine.case.control_plane
    assert plane and plane.service_cidr
    network = IPv4Network((plane.service_cidr.network_address, max(plane.service_cidr.prefixlen, 22)))
    pool = case.network.pool_object(replace(case.pools[0], name="added", network=network))
    yield Apply([pool], "", on=machine.name, compare=False)


@cluster_cause(
    "pod-cidr-not-assigned",
    Layer.CNI,
    "Give the controller manager --allocate-node-cidrs and --cluster-cidr. No reset is needed.",
    explains=("cni-not-installed",),
    permanent=True,
)
def pod_cidr_not_assigned(case: Case) -> Iterator[Sighting]:
    """Flannel and the bridge network use the share of the pod range that the controller manager gives each node.
    Without --pod-network-cidr at kubeadm init it gives none."""
    manager = case.lead.vitals.static_pods.get("kube-controller-manager") if case.lead else None
    pods = case.control_plane and case.control_plane.pod_cidr
    taken = sum(node.pod_cidr.num_addresses for node in case.nodes if node.pod_cidr)
    for node in case.nodes if manager and case.cni in ON_A_BRIDGE else ():
        assert manager
        summary, host = "it has no share of the pod range", case.host_of(node.name)
        if node.pod_cidr is None and manager.flags.get("allocate-node-cidrs") != "true":
            yield Sighting(summary, ["the controller manager runs without --allocate-node-cidrs=true"], host=host)
        elif node.pod_cidr is None and pods and taken >= pods.num_addresses:
            advice = "Rebuild with a larger range: provision up --rebuild --pod-cidr RANGE."
            yield Sighting(summary, [f"the other nodes have all of {pods}"], advice=advice, host=host)


@pod_cidr_not_assigned.repair()
def assign_shares(context: RepairContext) -> Iterator[Change]:
    case, plane = context.case, context.case.control_plane
    network = (plane and plane.pod_cidr) or flannel_network(case)
    if not network:
        return
    # A node that has had a share gets the same again, so that its pods keep their addresses.
    taken = {node.pod_cidr for node in case.nodes}
    for machine in (machine for machine in case.members if machine.node and not machine.node.pod_cidr):
        bridge = machine.facts.links.get("cni0")
        for share in [address.network for address in bridge.addresses][:1] if bridge else ():
            if share.subnet_of(network) and share not in taken:
                taken.add(share)
                spec = {"spec": {"podCIDR": str(share), "podCIDRs": [str(share)]}}
                yield steps.patch(case, "", f"node/{machine.node_name}", spec, f"give {machine.name} {share} again")
    for machine in (machine for machine in case.members if machine.is_control_plane):
        yield set_flags(machine, "kube-controller-manager", {"allocate-node-cidrs": "true", "cluster-cidr": network})
    if not (plane and plane.pod_cidr):  # Or the next kubeadm upgrade would take the flags away again.
        expression = f"s|^( *)(serviceSubnet: .*)|\\1podSubnet: {network}\\n\\1\\2|"
        yield steps.edit_config_map(case, "kube-system", "kubeadm-config", expression, f"tell kubeadm of {network}")
        expression = f"s|(clusterCIDR: ).*|\\1{network}|"
        yield steps.edit_config_map(case, "kube-system", "kube-proxy", expression, f"tell kube-proxy of {network}")
    if case.details.agent:
        yield steps.restart_agents(case)


@pod_cidr_not_assigned.fault(on="worker", cni=ON_A_BRIDGE)
def plant_pod_cidr_not_assigned(machine: Machine) -> Iterator[FaultStep]:
    """Stop the controller manager from handing out pod ranges, and register a worker again."""
    case, lead = machine.case, machine.case.lead
    assert lead
    yield steps.edit(lead, [f"{STATIC_PODS}/kube-controller-manager.yaml"], "/--allocate-node-cidrs/d", "")
    gone = steps.until("pgrep -ax kube-controller | grep -qv allocate-node-cidrs", 90, "its restart")
    yield steps.on_the_api(case, f"{gone}\nk delete node {machine.node_name}", "")
    yield steps.restart(machine, "kubelet")
    yield wait_for_node(machine, ".status.conditions", "KubeletReady")


def _move_pool(context: RepairContext, network: IPv4Network) -> Iterator[Change]:
    case, plane = context.case, context.case.control_plane
    old = next((pool for pool in case.pools if pool.network == network), None)
    if not (old and plane and case.lead) or steps.agent_of(case).has_operator:
        return
    claims = [claim for machine in case.members for claim in node_claims(machine.facts, network)]
    own = plane.pod_cidr if plane.pod_cidr != network else None
    others = [pool.network for pool in case.pools if pool is not old]
    new = others[0] if others else choose_ranges(claims, len(case.nodes), current=(own, plane.service_cidr)).pods
    if not others:
        name = f"pods-{str(new).replace('.', '-').replace('/', '-')}"
        pool = case.network.pool_object(replace(old, name=name, network=new))
        yield Apply([pool], f"add the pool {new}", on=case.lead.name, compare=False)
    # Disabled is not enough: it would go on treating the machines in it as pods.
    yield steps.change_object(
        case, "", f"{case.network.pool_kind}/{old.name}", "delete", summary=f"delete the pool {network}"
    )
    if plane.pod_cidr == network:
        expression = f"s|(clusterCIDR: ).*|\\1{new}|"
        yield steps.edit_config_map(case, "kube-system", "kube-proxy", expression, f"tell kube-proxy of {new}")
        yield steps.restart_workload(case, "kube-system", "daemonset/kube-proxy")
    yield steps.restart_agents(case)
    addressed = ((pod, IPv4Network(pod.address)) for pod in case.pods if pod.address and ":" not in pod.address)
    yield from steps.recreate(
        case, (p for p, address in addressed if not p.host_network and address.subnet_of(network))
    )
