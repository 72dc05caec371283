"""Flannel's own settings and its tunnel."""

import re
from collections.abc import Iterator
from ipaddress import IPv4Network

from provision.doctor import steps
from provision.doctor.case import Case, Machine
from provision.doctor.cause import FaultStep, Layer, RepairContext, Sighting, cluster_cause, host_cause
from provision.doctor.causes.addresses import misannounced
from provision.doctor.steps import nat_address, nat_link, roll_out, wait_for_node
from provision.model.change import Change, WriteFile


@cluster_cause(
    "flannel-wrong-interface",
    Layer.CNI,
    "Give Flannel --iface with the node's own address.",
    explains=("vtep-mac-mismatch",),
)
def flannel_wrong_interface(case: Case) -> Iterator[Sighting]:
    """Flannel takes the card with the default route, which in Vagrant is the NAT one. Every pod is Running, and no
    traffic passes between nodes."""
    if case.cni == "flannel":
        yield from misannounced(case, "public-ip")


@flannel_wrong_interface.repair()
def set_flannel_interface(context: RepairContext) -> Iterator[Change]:
    others = [word for word in steps.agent_of(context.case).arguments if not word.startswith("--iface")]
    node_ip = {"name": "NODE_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.hostIP"}}}
    container: dict[str, object] = {"args": [*others, "--iface=$(NODE_IP)"], "env": [node_ip]}
    yield steps.patch_agent(context.case, container, "give Flannel each node's own address")
    yield steps.restart_agents(context.case)


@flannel_wrong_interface.fault(cni=("flannel",), nodes=2)
def plant_flannel_wrong_interface(machine: Machine) -> Iterator[FaultStep]:
    """Let Flannel take the NAT card, as it does by default."""
    others = [word for word in steps.agent_of(machine.case).arguments if not word.startswith("--iface")]
    yield from roll_out(machine, {"args": [*others, f"--iface={nat_link(machine)}"]})
    yield wait_for_node(machine, ".metadata.annotations", f'public-ip":"{nat_address(machine)}"')


def flannel_network(case: Case) -> IPv4Network | None:
    found = re.search(r'"Network"\s*:\s*"(\d+(?:\.\d+){3}/\d+)"', case.details.settings.get("net-conf.json", ""))
    return IPv4Network(found[1], strict=False) if found else None


@cluster_cause("flannel-cidr-mismatch", Layer.CNI, "Correct Network in its ConfigMap, and restart it.", permanent=True)
def flannel_cidr_mismatch(case: Case) -> Iterator[Sighting]:
    """Flannel's manifest says 10.244.0.0/16, whatever range kubeadm was given."""
    network = flannel_network(case)
    for node in case.nodes if case.cni == "flannel" else ():
        if network and node.pod_cidr and not node.pod_cidr.subnet_of(network):
            summary = f"Flannel is set to {network}, which is not the cluster's pod range"
            yield Sighting(summary, [f"the node's share is {node.pod_cidr}"], host=case.host_of(node.name))


@flannel_cidr_mismatch.repair(part_of_up=True)
def correct_flannel_network(context: RepairContext) -> Iterator[Change]:
    case = context.case
    for network in case.pod_ranges:
        text = re.sub(r'("Network"\s*:\s*")[^"]*', rf"\g<1>{network}", case.details.settings["net-conf.json"])
        yield steps.patch_agent_settings(case, {"net-conf.json": text}, f"set Flannel's Network to {network}")
        yield steps.restart_agents(case)


@flannel_cidr_mismatch.fault(cni=("flannel",))
def plant_flannel_cidr_mismatch(machine: Machine) -> Iterator[FaultStep]:
    """Set Flannel to another range than the cluster's."""
    case = machine.case
    expression = f"s|{case.pod_ranges[0]}|198.18.0.0/16|"
    yield steps.edit_config_map(case, steps.agent_of(case).namespace, "kube-flannel-cfg", expression, "")
    yield steps.restart_agents(case)


@host_cause("vtep-mac-mismatch", Layer.CNI, "Restart Flannel on that node, and keep udev from changing the address.")
def vtep_mac_mismatch(machine: Machine) -> Iterator[Sighting]:
    """Flannel announces its tunnel's MAC address once. udev may change it afterwards, and other nodes keep sending to
    the old one."""
    tunnel = machine.facts.links.get("flannel.1")
    announced = machine.node.announced.get("backend-data", "") if machine.node else ""
    running = machine.pods_where(lambda pod: pod.ready and pod.name.startswith("kube-flannel"))
    if tunnel and running and "VtepMAC" in announced and tunnel.mac not in announced:
        evidence = [f"flannel.1 has {tunnel.mac}", f"the node announces {announced}"]
        yield Sighting("other nodes send its pods' traffic to the wrong MAC address", evidence)


@vtep_mac_mismatch.repair(part_of_up=True)
def announce_mac_again(context: RepairContext) -> Iterator[Change]:
    text = "[Match]\nOriginalName=flannel.[0-9]*\nDriver=vxlan\n\n[Link]\nMACAddressPolicy=none\n"
    yield WriteFile("/etc/systemd/network/10-provision-flannel.link", text, backup=True)
    yield from steps.recreate(context.case, steps.agent_pods(context.machine))


@vtep_mac_mismatch.fault(cni=("flannel",), nodes=2)
def plant_vtep_mac_mismatch(machine: Machine) -> Iterator[FaultStep]:
    """Change the MAC address of Flannel's tunnel."""
    yield "ip link set flannel.1 address 02:00:00:00:$(od -An -tx1 -N1 /dev/urandom | tr -d ' '):99"
