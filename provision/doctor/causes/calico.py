"""Calico's own settings, and what it leaves behind."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from provision.cni.base import matches
from provision.cni.footprints import is_cni_link, network_of
from provision.cni.iptables import stale_rules
from provision.cni.networks import NETWORKS, ON_A_BRIDGE
from provision.cni.networks.calico import CALICO
from provision.decide import capacity
from provision.doctor import steps
from provision.doctor.case import Case, Machine
from provision.doctor.cause import FaultStep, Layer, RepairContext, Sighting, cluster_cause, host_cause
from provision.doctor.causes.addresses import misannounced
from provision.doctor.causes.resources import load_of
from provision.doctor.steps import nat_address, nat_link, roll_out
from provision.model.change import Change, Run
from provision.model.paths import CNI_CONFIGS

_DETECTION = {"kubernetes": "NodeInternalIP", "firstFound": None, "interface": None}
_OPERATOR_METHOD = json.dumps({"spec": {"calicoNetwork": {"nodeAddressAutodetectionV4": _DETECTION}}})


@cluster_cause("calico-wrong-autodetect", Layer.CNI, "Set IP_AUTODETECTION_METHOD to kubernetes-internal-ip.")
def calico_wrong_autodetect(case: Case) -> Iterator[Sighting]:
    """Calico picks a card by itself, and took one that other nodes cannot reach, or whose address they have too."""
    if case.cni != "calico" or not case.details.agent:
        return
    method = case.details.agent.environment.get("IP_AUTODETECTION_METHOD", "first-found")
    sightings = {seen.host: seen for seen in misannounced(case, "IPv4Address")}
    for machine in case.members:
        down = machine.pods_where(lambda pod: pod.workload == "daemonset/calico-node" and not pod.ready)
        refused = machine.said("already using the IPv4 address", "auto-detect an IPv4", by=(p.name for p in down))
        if refused and method != "kubernetes-internal-ip":
            summary = "Calico finds no address of this node's own"
            sightings.setdefault(
                machine.name, Sighting(summary, [f"it detects by {method}", *refused], host=machine.name)
            )
    yield from sightings.values()


@calico_wrong_autodetect.repair()
def set_calico_detection(context: RepairContext) -> Iterator[Change]:
    summary = "give Calico each node's own address"
    if steps.agent_of(context.case).has_operator:
        yield steps.change_object(
            context.case, "", "installation/default", "patch", "--type=merge", "-p", _OPERATOR_METHOD, summary=summary
        )
        return
    yield steps.patch_agent(
        context.case, {"env": [{"name": "IP_AUTODETECTION_METHOD", "value": "kubernetes-internal-ip"}]}, summary
    )
    yield steps.restart_agents(context.case)


@calico_wrong_autodetect.fault(cni=("calico",), nodes=2)
def plant_calico_wrong_autodetect(machine: Machine) -> Iterator[FaultStep]:
    """Let Calico take the NAT card."""
    yield from roll_out(
        machine, {"env": [{"name": "IP_AUTODETECTION_METHOD", "value": f"interface={nat_link(machine)}"}]}
    )
    query = f"k get nodes -o yaml | grep -q 'IPv4Address: {nat_address(machine)}/'"
    yield steps.on_the_api(machine.case, steps.until(query, 120, "Calico to announce it"), "")


@host_cause(
    "calico-cni-token-expired",
    Layer.CNI,
    "Restart calico-node on that node, which writes a new token.",
    explained_by=("stale-cni-config", "foreign-cni-config-shadows"),
    comes_with_sleep=True,
)
def calico_cni_token_expired(machine: Machine) -> Iterator[Sighting]:
    """calico-node renews its plugin's token on a timer, which a suspended VM misses. Pods then neither start nor
    stop, while calico-node looks healthy."""
    if machine.case.cni == "calico" and machine.vitals.cni_token_is_refused:
        evidence = ["the API server refuses /etc/cni/net.d/calico-kubeconfig", *machine.said("is unauthorized")]
        yield Sighting("pods cannot start, because the token of Calico's plugin is no longer valid", evidence)


@calico_cni_token_expired.repair(part_of_up=True)
def restart_agent(context: RepairContext) -> Iterator[Change]:
    yield from steps.recreate(context.case, steps.agent_pods(context.machine))


@calico_cni_token_expired.fault(cni=("calico",))
def plant_calico_cni_token_expired(machine: Machine) -> Iterator[FaultStep]:
    """Spoil the token of Calico's plugin."""
    yield steps.edit(machine, [f"{CNI_CONFIGS}/calico-kubeconfig"], "s/token: .*/token: expired/", "")


@host_cause(
    "stale-calico-routes",
    Layer.CNI,
    "Remove Calico's routes, links and chains.",
    explained_by=("cni-not-installed",),
    permanent=True,
)
def stale_calico_routes(machine: Machine) -> Iterator[Sighting]:
    """Calico's routes outlive `kubeadm reset`. They are narrower than the new network's, so they win."""
    case, links = machine.case, {name for name, link in machine.facts.links.items() if network_of(link) == "calico"}
    protocols = ("80",) if machine.facts.service("bird").active else ("80", "bird")
    routes = [r for r in machine.facts.routes if r.protocol in protocols or (r.link in links and r.via)]
    if routes and case.cni in NETWORKS and case.cni != "calico":
        harmful = [route for route in routes if any(route.network.overlaps(pool) for pool in case.pod_ranges)]
        evidence = [f"the route {r.network} leads to {r.link or 'a black hole'}" for r in (harmful or routes)[:3]]
        summary = "an earlier Calico's routes " + ("take traffic for pods" if harmful else "are still there")
        yield Sighting(summary, evidence, "error" if harmful else "warning", routes)


@stale_calico_routes.repair(part_of_up=True)
def remove_calico(context: RepairContext) -> Iterator[Change]:
    machine = context.machine
    for route in context.sighting.subject:
        selector = ("table", route.table, "exact", route.network, *(("via", route.via) if route.via else ()))
        yield Run("ip", "route", "flush", *selector, summary=f"delete the route {route.network}")
    if is_cni_link(machine.facts, "vxlan.calico"):
        yield steps.delete_link(machine, "vxlan.calico")
    if "tunl0" in machine.facts.links:
        yield Run("ip", "address", "flush", "dev", "tunl0")
    for tool, saved in machine.facts.network_state.iptables.items():
        for stale in stale_rules(saved, ()):
            own = replace(
                stale,
                chains=tuple(chain for chain in stale.chains if matches(chain, CALICO.footprint.chains)),
                rules=tuple(rule for rule in stale.rules if re.search(r'-[jg] cali-|--comment "?cali:', rule)),
            )
            if own.chains:
                yield Run(f"{tool}-restore", "--noflush", stdin=f"{own.removal}\n", summary="remove Calico's chains")


@stale_calico_routes.fault(cni=ON_A_BRIDGE, nodes=2)
def plant_stale_calico_routes(machine: Machine) -> Iterator[FaultStep]:
    """Leave Calico's black-hole routes over other nodes' pods."""
    for node in machine.case.nodes:
        if node.pod_cidr and node.name != machine.node_name:
            yield f"ip route replace blackhole {node.pod_cidr.network_address}/26 proto bird"


@host_cause("calico-probe-timeout", Layer.CNI, "Give its probes ten seconds.")
def calico_probe_timeout(machine: Machine) -> Iterator[Sighting]:
    """Old Calico manifests give their probes one second, which Kubernetes has enforced since 1.20. On a slow machine
    calico-node flaps or restarts, with a clean log."""
    agent = machine.case.details.agent
    short = [probe for probe, seconds in agent.probe_timeouts.items() if seconds <= 1] if agent else []
    pods = machine.pods_where(lambda pod: pod.workload == "daemonset/calico-node")
    if short and pods:
        events = (w for w in machine.case.details.warnings if w.pod == pods[0].name and w.reason == "Unhealthy")
        said = [w.message for w in events if re.search(r"timed out|deadline exceeded|failed:\s*$", w.message)][-1:]
        evidence = [f"{' and '.join(short)}: timeoutSeconds is 1", *said]
        yield Sighting("the probes of calico-node have only one second", evidence, "error" if said else "warning")


@calico_probe_timeout.repair()
def lengthen_probes(context: RepairContext) -> Iterator[Change]:
    probes = {probe: {"timeoutSeconds": 10} for probe in steps.agent_of(context.case).probe_timeouts}
    yield steps.patch_agent(context.case, {**probes}, "give the probes of calico-node ten seconds")
    yield steps.restart_agents(context.case)


@calico_probe_timeout.fault(cni=("calico",))
def plant_calico_probe_timeout(machine: Machine) -> Iterator[FaultStep]:
    """Give calico-node's probes one second, and make one take two, as a slow machine does."""
    slow = {"timeoutSeconds": 1, "exec": {"command": ["sh", "-c", "sleep 2; /bin/calico-node -felix-ready"]}}
    yield from roll_out(machine, {"readinessProbe": slow, "livenessProbe": {"timeoutSeconds": 1}})
    query = f"k get events -A -o wide | grep calico-node | grep 'kubelet, {machine.node_name}' | grep -q 'timed out'"
    yield steps.on_the_api(machine.case, steps.until(query, 120, "a probe to time out"), "")


@cluster_cause("cpu-too-old", Layer.HOST, capacity.NEWER_CPU, explains=("cni-not-installed",), permanent=True)
def cpu_too_old(case: Case) -> Iterator[Sighting]:
    """Calico's programs, from 3.31 on, do not start on a processor without the x86-64-v2 instructions. Nearly every
    real one has them, but some hypervisors show a VM an older model."""
    for machine in (machine for machine in case.machines.values() if not machine.is_load_balancer):
        load = load_of(machine)
        if load.cni == "calico" and (why := CALICO.cpu_shortfall(machine.facts, load.kubernetes, case.cluster)):
            yield Sighting("its processor is too old for Calico", [why, *machine.said("x86-64-v2")], host=machine.name)
