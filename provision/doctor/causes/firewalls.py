"""Packet filters that stop the cluster's traffic."""

import shlex
from collections.abc import Iterator
from ipaddress import IPv4Address

from provision.cni.base import matches
from provision.cni.footprints import every, pod_path
from provision.cni.iptables import stale_rules
from provision.cni.networks import INSTALLABLE, NETWORKS
from provision.doctor import steps
from provision.doctor.case import Case, Machine
from provision.doctor.cause import FaultStep, Layer, RepairContext, Sighting, cluster_cause, host_cause
from provision.doctor.packets import Block, Packet, blocks
from provision.doctor.steps import required_pod_path
from provision.files.package import script_in
from provision.model.change import Change, Run
from provision.model.examination import IPIP
from provision.model.scripts import write
from provision.tasks.node.firewall import open_firewall

_KUBELET_PORT = 10250
_PROGRAM = "/usr/local/sbin/provision-firewall"
_FIREWALLS = "netfilter-persistent.service iptables.service nftables.service"
# After all else that starts at boot, since any unit may be the one that loads the user's rules.
_UNIT = f"""\
[Unit]
Description=Let the cluster's traffic through the firewall
After=multi-user.target {_FIREWALLS}
PartOf={_FIREWALLS}
ReloadPropagatedFrom={_FIREWALLS}

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart={_PROGRAM}
ExecReload={_PROGRAM}

[Install]
WantedBy=multi-user.target
"""
# nft gives a rule a new handle whenever it is loaded, so it is known by its text.
_NFT_TEXT = 'chain={chain}; blocking=$(nft_rules | sed -n "s/^{handle} //p"); [ -n "$blocking" ]'
_KEEP = f"""\
line="$command '$(printf %s "$blocking" | sed "s/'/'\\\\\\\\''/g")' $match"
eval "$line"
[ -e {_PROGRAM} ] || install -D -m 755 /dev/stdin {_PROGRAM}
grep -qxF "$line" {_PROGRAM} || printf '%s\\n' "$line" >> {_PROGRAM}
{write("/etc/systemd/system/provision-firewall.service", _UNIT)}
systemctl enable provision-firewall
systemctl start --job-mode=ignore-dependencies provision-firewall"""


def blocks_between(sender: Machine, receiver: Machine, protocol: str, port: int) -> Iterator[tuple[Machine, Block]]:
    source, destination = sender.lab_address, receiver.lab_address
    if source and destination and sender.lab_link and receiver.lab_link:
        leaving = Packet("output", source, destination, protocol, port, link_out=sender.lab_link.name)
        arriving = Packet("input", source, destination, protocol, port, link_in=receiver.lab_link.name)
        for machine, packet in ((sender, leaving), (receiver, arriving)):
            yield from ((machine, block) for block in blocks(machine.vitals.chains, packet))


def _failing(case: Case) -> Iterator[tuple[Machine, Machine, str, int]]:
    """Each sender, receiver, protocol and port that was tried in vain, or that a sick pod network needs."""
    tunnel_is_down = any(m.vitals.pings and not any(m.vitals.pings.values()) for m in case.members)
    peerings = (network.peering for network in NETWORKS.values() if network.peering)
    failing_peerings = [port for port, words in peerings if any(m.said(words) for m in case.members)]
    for sender in case.members:
        for receiver in (other for other in case.members if other is not sender):
            plane, listening = receiver.facts.kubernetes.control_plane, {s.port for s in receiver.vitals.listeners}
            for port, page in ((plane.port if plane else 0, "readyz"), (_KUBELET_PORT, "healthz")):
                url = f"https://{receiver.lab_address}:{port}/{page}"
                if port in listening and sender.vitals.answers.get(url, 0) is None:
                    yield sender, receiver, "tcp", port
            both_ready = sender.has_ready_agent and receiver.has_ready_agent
            if tunnel_is_down and both_ready and (tunnel := pod_path(receiver.facts)) and tunnel.name != "cni0":
                yield (
                    (sender, receiver, "udp", tunnel.vxlan_port) if tunnel.vxlan_port else (sender, receiver, IPIP, 0)
                )
            for port in failing_peerings:
                yield sender, receiver, "tcp", port


@cluster_cause(
    "firewall-blocks-node-ports",
    Layer.KUBELET,
    "Allow that port between the nodes. The firewall's other rules stay.",
    explains=("mtu-too-large",),
    permanent=True,
)
def firewall_blocks_node_ports(case: Case) -> Iterator[Sighting]:
    """A firewall stops the API, the kubelet or the pod network's tunnel between nodes. SSH works, and pods run."""
    for sender, receiver, protocol, port in _failing(case):
        what = f"{protocol.upper()} port {port}" if port else "IPIP"
        found = list(blocks_between(sender, receiver, protocol, port))
        if case.network.admits_own_tunnel and protocol != "tcp":
            found = [(m, block) for m, block in found if block.chain.table != "filter" or m is sender]
        plane = receiver.facts.kubernetes.control_plane
        to_the_api = protocol == "tcp" and plane and port == plane.port
        for machine, block in found:
            if not (to_the_api and machine is sender):  # That node alone has lost the API, which has its own code.
                evidence = [f"it fails from {sender.name} to {receiver.name}", str(block)]
                yield Sighting(f"its firewall blocks {what}", evidence, subject=block, host=machine.name)
        if not found and port == _KUBELET_PORT:
            evidence = [f"it listens, {sender.name} cannot connect, and no rule on either is seen to stop that"]
            advice = f"Allow {what} between the nodes, also in any firewall outside them, such as a security group."
            yield Sighting(f"something blocks its {what}", evidence, advice=advice, host=receiver.name)


@firewall_blocks_node_ports.fault(on="worker")
def plant_firewall_blocks_node_ports(machine: Machine) -> Iterator[FaultStep]:
    """Drop the pod network's tunnel, or else the kubelet's port."""
    tunnel = pod_path(machine.facts)
    what = f"udp --dport {tunnel.vxlan_port}" if tunnel and tunnel.vxlan_port else "tcp --dport 10250"
    yield f"iptables -w -t raw -I PREROUTING -p {what} -j DROP"


def _pod_packets(machine: Machine) -> Iterator[Packet]:
    """A DNS query and a web request, from a pod here to a pod elsewhere and the other way."""
    case, path, lab = machine.case, pod_path(machine.facts), machine.lab_link
    if not (path and lab and case.pod_ranges):
        return
    here: IPv4Address = path.addresses[0].ip + 2
    others = (pod_path(other.facts) for other in case.members if other is not machine)
    there = next((link.addresses[0].ip + 2 for link in others if link), None)
    inner = f"{prefix}0123456789a" if (prefix := case.network.pod_link_prefix) else "cni0"
    outer = inner if there is None else lab.name if path.name == "cni0" else path.name
    for protocol, port in (("udp", 53), ("tcp", 8080)):
        yield Packet("forward", here, there or here + 1, protocol, port, inner, outer)
        yield Packet("forward", there or here + 1, here, protocol, port, outer, inner)


@host_cause(
    "firewall-blocks-forwarding", Layer.CNI, "Let the pod range through. There is no need to turn the firewall off."
)
def firewall_blocks_forwarding(machine: Machine) -> Iterator[Sighting]:
    """The documented ports are open, but pods' traffic passes through a node, and its firewall drops that."""
    if machine.case.cni in INSTALLABLE:
        for packet in _pod_packets(machine):
            for block in blocks(machine.vitals.chains, packet):
                yield Sighting("its firewall drops pods' traffic", [str(block)], subject=block)


@firewall_blocks_node_ports.repair()
@firewall_blocks_forwarding.repair()
def let_through(context: RepairContext) -> Iterator[Change]:
    machine, block = context.machine, context.sighting.subject
    packet = block.packet
    if _is_a_front_ends(block, machine):
        cluster = context.cluster_spec()
        yield from open_firewall(machine.facts, cluster.node(machine.name), cluster)
    elif packet.direction == "forward":
        for pool in context.case.pod_ranges:
            yield accept_ahead_of(block, "s", pool, f"traffic from {pool}")
            yield accept_ahead_of(block, "d", pool, f"traffic to {pool}")
    else:
        side, peer = ("s", packet.source) if packet.direction == "input" else ("d", packet.destination)
        traffic = f"{packet.protocol} {packet.port}" if packet.port else "IPIP"
        what = f"{traffic} {'from' if side == 's' else 'to'} {peer}"
        yield accept_ahead_of(block, side, peer, what)


@firewall_blocks_forwarding.fault(cni=INSTALLABLE)
def plant_firewall_blocks_forwarding(machine: Machine) -> Iterator[FaultStep]:
    """Reject what pods send through the node."""
    required_pod_path(machine)
    table = "mangle" if machine.case.network.admits_own_tunnel else "filter"
    yield f"iptables -w -t {table} -I FORWARD -s {machine.case.pod_ranges[0]} -j DROP"


@host_cause(
    "iptables-backend-split",
    Layer.CNI,
    "Keep to the back end that the kubelet uses, and remove the cluster's chains from the other.",
    explains=("firewall-blocks-forwarding",),
    permanent=True,
)
def iptables_backend_split(machine: Machine) -> Iterator[Sighting]:
    """iptables has two back ends, legacy and nft. The kernel applies both, and each hides its rules from the other."""
    chains = [chain for chain in machine.vitals.chains if chain.tool != "nft"]
    hinted = {chain.tool for chain in chains if chain.name in ("KUBE-IPTABLES-HINT", "KUBE-KUBELET-CANARY")}
    working = {chain.tool: chain.name for chain in chains if matches(chain.name, every("main_chains"))}
    if len(working) > 1:
        stray = "iptables-nft" if hinted == {"iptables-legacy"} else "iptables-legacy"
        evidence = [f"{tool} has {name}" for tool, name in working.items()]
        yield Sighting("the cluster's rules are split between two iptables back ends", evidence, subject=stray)


@iptables_backend_split.repair()
def use_one_back_end(context: RepairContext) -> Iterator[Change]:
    case, stray = context.case, context.sighting.subject
    agent, variable = case.details.agent, case.network.agent.backend_variable
    if agent and agent.environment.get(variable, "auto").lower() == stray.removeprefix("iptables-"):
        value = "NFT" if stray == "iptables-legacy" else "Legacy"
        yield steps.patch_agent(
            case, {"env": [{"name": variable, "value": value}]}, f"set {case.network.title} to {value}"
        )
        yield steps.restart_agents(case)
    for stale in stale_rules(context.machine.facts.network_state.iptables[stray], ()):
        summary = f"remove the cluster's chains from the {stale.table} table of {stray}"
        yield Run(f"{stray}-restore", "--wait", "--noflush", stdin=f"{stale.removal}\n", summary=summary)


@iptables_backend_split.fault()
def plant_iptables_backend_split(machine: Machine) -> Iterator[FaultStep]:
    """Leave an earlier kube-proxy's rules in the other iptables back end, where they reject DNS."""
    yield (
        "other=iptables-legacy; iptables --version | grep -q nf_tables || other=iptables-nft\n"
        "$other -N KUBE-SERVICES; $other -A KUBE-SERVICES -p udp --dport 53 -j DROP; $other -I FORWARD -j KUBE-SERVICES"
    )


def accept_ahead_of(block: Block, side: str, network: object, what: str) -> Change:
    packet, chain, rule = block.packet, block.chain, block.rule
    port = packet.port if packet.direction != "forward" else 0
    protocol = packet.protocol if packet.direction != "forward" else ""
    match: list[object]
    if chain.tool == "nft":
        place = [*chain.table.split(), chain.name]
        command, match = ["accept_nft", *place], ["ip", f"{side}addr", network]
        match += [protocol, "dport", port] if port else ["ip", "protocol", protocol] if protocol else []
        find = _NFT_TEXT.format(chain=shlex.quote(" ".join(place)), handle=rule.position) if rule else "blocking="
    else:
        command, match = ["accept_iptables", chain.tool, chain.table, chain.name], [f"-{side}", network]
        match += [*(("-p", protocol) if protocol else ()), *(("--dport", port) if port else ())]
        find = f"blocking={shlex.quote(rule.text if rule else '')}"
    words = {"command": shlex.join(command), "match": shlex.join(map(str, match))}
    script = "\n".join([script_in("doctor.causes", "firewall_rules.sh", **words), find, _KEEP])
    summary = f"accept {what} in {chain.name} ({chain.tool}), now and at each boot"
    return Change(script, summary, stdin=script_in("doctor.causes", "firewall_rules.sh"))


def _is_a_front_ends(block: Block, machine: Machine) -> bool:
    by_ufw = machine.facts.system.ufw_is_on and (block.rule is None or block.chain.name.startswith("ufw"))
    return (by_ufw and block.packet.direction != "output") or "firewalld" in block.chain.table
