"""The pod network's config file and plugins, as the runtime finds them."""

import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from ipaddress import ip_address
from pathlib import PurePosixPath
from posixpath import basename

from provision.cni.configs import SET_ASIDE, CniConfig, cni_configs
from provision.cni.networks import DEFAULT_CNI, INSTALLABLE, NETWORKS, pod_network
from provision.decide.pod_network import cni_manifest
from provision.doctor import steps
from provision.doctor.case import Case, Machine, config_document, plugins_of
from provision.doctor.cause import FaultStep, Layer, RepairContext, Sighting, cluster_cause, host_cause
from provision.doctor.steps import new_pod, wait_for_node, write_config, written
from provision.model.change import Change, Later, backup_script
from provision.model.paths import CNI_CONFIGS
from provision.model.snapshot import Pod, Snapshot

_NOTICE_SECONDS = 15  # The runtime reads a new file at once, and the kubelet reports that within ten seconds.
_FOLLOW = ("cni-config-invalid", "cni-bin-dir-mismatch", "runtime-lost-cni-watch")
_CONFIG_VERSION = "0.3.1"  # Every plugin and runtime since 2017 knows it.


def pods_on(machine: Machine, config: CniConfig) -> list[Pod]:
    """Those whose address came from it, and not from the pod range."""
    addressed = ((pod, ip_address(pod.address)) for pod in machine.pods if pod.address and not pod.host_network)
    return [
        pod
        for pod, address in addressed
        if any(address in s for s in config.subnets) and not any(address in r for r in machine.case.pod_ranges)
    ]


@host_cause(
    "foreign-cni-config-shadows",
    Layer.RUNTIME,
    "Set that file aside, remove its bridge, and recreate only the pods that got an address from it.",
    explains=(*_FOLLOW, "pod-cidr-overlaps-host", "kubelet-cannot-reach-api", "stale-cni0-bridge"),
    permanent=True,
)
def foreign_cni_config_shadows(machine: Machine) -> Iterator[Sighting]:
    """The runtime uses the CNI config that sorts first. CRI-O, containerd and Podman ship one for a bridge of their
    own, so pods get addresses that no other node knows."""
    configs = cni_configs(machine.facts)
    has_own = machine.case.cni in NETWORKS or (machine.case.cni == "unknown" and any(c.owner for c in configs))
    for config in configs if has_own else ():
        pods = pods_on(machine, config)
        if config.owner is None and config.subnets and (config == machine.cni_config or pods):
            evidence = [
                f"it hands out {config.subnets[0]}",
                *(f"{pod.full_name} has {pod.address}" for pod in pods[:3]),
            ]
            lab = [a for link in [machine.lab_link] if link for a in link.addresses]
            evidence += [
                f"that overlaps the lab network, {a.network}" for a in lab if a.network.overlaps(config.subnets[0])
            ]
            yield Sighting(
                f"pods get their network from {config.path}, not from the cluster's", evidence, subject=config
            )


@foreign_cni_config_shadows.repair(part_of_up=True)
def set_foreign_config_aside(context: RepairContext) -> Iterator[Change]:
    machine, config = context.machine, context.sighting.subject
    if config == machine.cni_config:
        yield _set_aside(config)
    for link in machine.facts.links.values():
        if link.kind == "bridge" and any(address.network in config.subnets for address in link.addresses):
            yield steps.delete_link(machine, link.name)
    yield from _write_config_if_missing(context)
    yield from steps.recreate(context.case, [*pods_on(machine, config), *steps.stuck_pods(machine)])


@foreign_cni_config_shadows.fault(cni=INSTALLABLE)
def plant_foreign_cni_config_shadows(machine: Machine) -> Iterator[FaultStep]:
    """Add a runtime's default bridge config, ahead of the pod network's."""
    ipam = {"type": "host-local", "subnet": "10.88.0.0/16", "routes": [{"dst": "0.0.0.0/0"}]}
    config = {"cniVersion": "0.3.1", "name": "default", "type": "bridge", "bridge": "cni9", "isGateway": True}
    yield written(f"{CNI_CONFIGS}/00-bridge.conf", json.dumps(config | {"ipam": ipam}))
    yield from new_pod(machine)


@host_cause(
    "stale-cni-config",
    Layer.CNI,
    "Set that file aside, and recreate the pods that are stuck.",
    explains=_FOLLOW,
    permanent=True,
)
def stale_cni_config(machine: Machine) -> Iterator[Sighting]:
    """`kubeadm reset` leaves /etc/cni/net.d alone. An earlier pod network's config that sorts first is still used."""
    config, cni = machine.cni_config, machine.case.cni
    installed = machine.has_ready_agent or any(c.owner == cni and c != config for c in cni_configs(machine.facts))
    if not (config and config.owner and cni in NETWORKS and installed):
        return
    said = machine.said(f'type="{config.owner}', f'type=\\"{config.owner}')
    path = machine.case.network.plugin_kubeconfig
    trusted = machine.vitals.kubeconfigs[path].authority if path in machine.vitals.kubeconfigs else ""
    if config.owner != cni:
        summary = f"pods cannot start, because {config.owner.title()}'s old config hides {cni.title()}'s"
        evidence = [f"{config.path} sorts first, and the cluster runs no {config.owner.title()}", *said]
        yield Sighting(summary, evidence, subject=config)
    elif trusted not in ("", machine.vitals.authority):
        evidence = [f"{basename(path)} trusts the CA {trusted}, not {machine.vitals.authority}", *said]
        yield Sighting(
            f"pods cannot start, because {cni.title()}'s config is for an earlier cluster", evidence, subject=config
        )


@stale_cni_config.repair(part_of_up=True)
def set_stale_config_aside(context: RepairContext) -> Iterator[Change]:
    yield _set_aside(context.sighting.subject)
    yield from _write_config_if_missing(context)
    yield from steps.recreate(context.case, steps.stuck_pods(context.machine))


@stale_cni_config.fault(cni=INSTALLABLE)
def plant_stale_cni_config(machine: Machine) -> Iterator[FaultStep]:
    """Leave another pod network's config where it sorts first."""
    other = next(name for name in sorted(NETWORKS) if name != machine.case.cni and NETWORKS[name].footprint.plugins)
    name, plugin = f"05-{other}", NETWORKS[other].footprint.plugins[0]
    config = {"cniVersion": "0.3.1", "name": "k8s-pod-network", "plugins": [{"type": plugin}]}
    yield written(f"{CNI_CONFIGS}/{name}.conflist", json.dumps(config))
    yield from new_pod(machine)


@host_cause(
    "cni-config-invalid",
    Layer.CNI,
    "Correct cniVersion in the pod network's ConfigMap, and let its pod write the file again.",
    explains=("runtime-lost-cni-watch",),
    permanent=True,
)
def cni_config_invalid(machine: Machine) -> Iterator[Sighting]:
    """The config that sorts first is not JSON, or has no cniVersion that its plugins know. The pod network's own pod
    is Running all the while, and untainting does not help."""
    if not (config := machine.cni_config):
        return
    document = config_document(machine, config)
    if isinstance(document, str):
        problem = f"it does not parse: {document}"
    elif not (version := document.get("cniVersion")):
        problem = "" if document.get("cniVersions") else "it has no cniVersion"
    else:
        programs = {PurePosixPath(path).name: known for path, known in machine.vitals.cni_programs.items()}
        refusing = [name for name in plugins_of(document) if programs.get(name) and version not in programs[name]]
        problem = f"the plugin {refusing[0]} does not know its cniVersion, {version}" if refusing else ""
    if problem:
        evidence = [problem, *machine.said("CNI version", "config version", "error parsing")]
        yield Sighting(f"pods cannot start, because {config.path} is not valid", evidence, subject=config)


@cni_config_invalid.repair(part_of_up=True)
def correct_config(context: RepairContext) -> Iterator[Change]:
    case, config = context.case, context.sighting.subject
    if config.owner != case.cni:
        yield _set_aside(config)
        return
    key = case.network.agent.config_key
    template = case.details.settings.get(key, "")
    if template and not re.search(r'"cniVersion": *"(0\.[34]\.\d|1\.0\.0)"', template):
        without = re.sub(r'\s*"cniVersion": *"[^"]*",?', "", template)
        text = without.replace("{", f'{{\n  "cniVersion": "{_CONFIG_VERSION}",', 1)
        yield steps.patch_agent_settings(case, {key: text}, f"set cniVersion in {case.network.agent.config_map}")
    yield Change(backup_script(config.path), f"keep a copy of {config.path}")
    yield from write_config(context.machine)


@cni_config_invalid.fault(cni=INSTALLABLE)
def plant_cni_config_invalid(machine: Machine) -> Iterator[FaultStep]:
    """Give the config a version that does not exist."""
    yield steps.edit(machine, [_config(machine)], 's/("cniVersion": *")[^"]*/\\19.9.9/', "")
    yield from new_pod(machine)


@host_cause("runtime-lost-cni-watch", Layer.CNI, "Restart the runtime. Running pods stay up.")
def runtime_lost_cni_watch(machine: Machine) -> Iterator[Sighting]:
    """The runtime watches /etc/cni/net.d. Once that directory has been deleted, it never sees the new one's files."""
    node, config = machine.node, machine.cni_config
    settled = machine.vitals.now - machine.vitals.cni_config_changed > _NOTICE_SECONDS
    if node and config and settled and not machine.is_silent and "cni plugin not initialized" in node.reason:
        evidence = [f"{config.path} is valid", f"the node says: {node.reason}", *machine.said("failed to reload cni")]
        yield Sighting(f"{machine.runtime} does not see the pod network's config", evidence, is_presumed=True)


@runtime_lost_cni_watch.repair(part_of_up=True)
def restart_runtime(context: RepairContext) -> Iterator[Change]:
    yield steps.restart(context.machine, context.machine.runtime)


@runtime_lost_cni_watch.fault(cni=INSTALLABLE)
def plant_runtime_lost_cni_watch(machine: Machine) -> Iterator[FaultStep]:
    """Replace /etc/cni/net.d with a copy of itself, behind the runtime's back."""
    yield f"cd {CNI_CONFIGS}; mkdir ../kept; mv ./* ../kept"
    yield wait_for_node(machine, ".status.conditions", "cni plugin not initialized")
    yield f"cd {CNI_CONFIGS}/..; mv -T net.d net.d.$$; mv -T kept net.d"
    yield "sleep 16"  # A runtime that misses a file is told from a slow one only by time.


@cluster_cause(
    "cni-not-installed", Layer.CNI, "Install the pod network. If only its file was lost, let its pod write that again."
)
def cni_not_installed(case: Case) -> Iterator[Sighting]:
    """kubeadm installs no pod network. Until there is one, nodes are NotReady and CoreDNS is Pending."""
    for machine in case.members if case.cluster else ():
        config, node = machine.cni_config, machine.node
        said = [f"the node says: {node.reason}"] if node and not node.ready else []
        if case.cni == "none" and not (config and config.owner is None):
            meant = case.examination.expected.cni == "none"
            evidence = ["no DaemonSet of a pod network exists", *said]
            yield Sighting("the cluster has no pod network", evidence, "info" if meant else "error", host=machine.name)
        elif config is None and node and machine.has_ready_agent:
            evidence = [f"{CNI_CONFIGS} has no config", *said]
            yield Sighting(f"the config of its pod network ({case.cni}) is gone", evidence, host=machine.name)


@cni_not_installed.repair(part_of_up=True)
def install_pod_network(context: RepairContext) -> Iterator[Change]:
    case, wanted = context.case, context.inventory.cluster.cni
    if case.cni != "none":
        yield from write_config(context.machine)
        return
    if wanted and wanted.chart:  # Only `up` installs one.
        return
    traces = (config.owner for machine in case.members for config in cni_configs(machine.facts))
    name = wanted.name or "custom" if wanted else next(filter(None, traces), DEFAULT_CNI)
    network, machine = pod_network(name), context.machine
    cluster = replace(context.cluster_spec(), cni=name, encapsulation=next(iter(network.encapsulations), None))
    yield from network.set_up_node(machine.facts, cluster.node(machine.name), cluster, case.examination.snapshot)
    if machine is case.lead and (network.releases or name == "custom"):

        def objects(_: Snapshot) -> str:
            manifest = cni_manifest(cluster, wanted)
            return json.dumps({"apiVersion": "v1", "kind": "List", "items": manifest.objects if manifest else []})

        script = "k apply --server-side --force-conflicts --field-manager=provision -f -"
        yield steps.on_the_api(case, script, f"install the pod network ({name})", Later("its manifest", objects))


@cni_not_installed.fault(cni=INSTALLABLE)
def plant_cni_not_installed(machine: Machine) -> Iterator[FaultStep]:
    """Delete the pod network's config."""
    yield f"{backup_script(_config(machine))}\nrm {shlex.quote(_config(machine))}"


@cluster_cause(
    "manifest-api-removed",
    Layer.CNI,
    "Use a release of that manifest which suits this Kubernetes, or change the object's apiVersion.",
    permanent=True,
)
def manifest_api_removed(case: Case) -> Iterator[Sighting]:
    """A manifest in the inventory uses a beta API that Kubernetes has since removed. Its other objects are created,
    so the failure is easy to miss."""
    served = case.details.api_versions
    for source, kinds in case.examination.expected.manifest_kinds.items() if served and case.lead else ():
        versions = ((kind, kind.split()[0]) for kind in kinds)
        gone = [kind for kind, version in versions if version not in served and _is_built_in(version, served)]
        if gone:
            evidence = [f"the API server does not serve {kind}" for kind in gone]
            yield Sighting(f"{source} is too old for this Kubernetes", evidence, host=case.host_of(None))


def _is_built_in(version: str, served: tuple[str, ...]) -> bool:
    """A group that a manifest defines itself is only not there yet."""
    group = version.partition("/")[0]
    return "." not in group or (group.endswith(".k8s.io") and f"{group}/v1" in served)


def _set_aside(config: CniConfig) -> Change:
    script = f"mkdir -p {SET_ASIDE}\nmv --backup=numbered {shlex.quote(config.path)} {SET_ASIDE}/"
    return Change(script, f"move {config.path} to {SET_ASIDE}")


def _write_config_if_missing(context: RepairContext) -> Iterator[Change]:
    """After the cause's own config has been set aside."""
    if not any(
        c.owner == context.case.cni and c != context.sighting.subject for c in cni_configs(context.machine.facts)
    ):
        yield from write_config(context.machine)


def _config(machine: Machine) -> str:
    assert machine.cni_config
    return machine.cni_config.path
