"""Repairs of the pod network's config on a node."""

import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace

from provision.cni import bridge
from provision.cni.configs import SET_ASIDE, CniConfig, cni_configs
from provision.decide.pod_network import cni_manifest
from provision.diagnosis.case import Machine
from provision.diagnosis.rules.cni_configs import pods_on
from provision.model.change import Change, Later, WriteFile, backup_script
from provision.model.snapshot import Snapshot
from provision.repairs import steps
from provision.repairs.repair import Site, repair
from provision.repairs.spec import spec_of
from provision.tasks.bridge import bridge_network

_CONFIG_VERSION = "0.3.1"  # Every plugin and runtime since 2017 knows it.


def _set_aside(config: CniConfig) -> Change:
    script = f"mkdir -p {SET_ASIDE}\nmv --backup=numbered {shlex.quote(config.path)} {SET_ASIDE}/"
    return Change(script, f"move {config.path} to {SET_ASIDE}")


def write_config(machine: Machine) -> Iterator[Change]:
    """Flannel and Calico write theirs whenever their pod starts."""
    if machine.case.cni != "bridge":
        yield from steps.recreate(machine.case, steps.agent_pods(machine))
    elif machine.node and machine.node.pod_cidr and machine.lab_link:
        mtu = min(other.lab_link.mtu for other in machine.case.members if other.lab_link)
        yield WriteFile(bridge.CONFIG, bridge.config(machine.node.pod_cidr, mtu), backup=True)


def _write_config_if_missing(site: Site) -> Iterator[Change]:
    """After the cause's own config has been set aside."""
    if not any(c.owner == site.case.cni and c != site.cause.subject for c in cni_configs(site.machine.facts)):
        yield from write_config(site.machine)


@repair("cni-not-installed", part_of_up=True)
def install_pod_network(site: Site) -> Iterator[Change]:
    case, wanted = site.case, site.inventory.cluster.cni
    if case.cni != "none":
        yield from write_config(site.machine)
        return
    traces = (config.owner for machine in case.members for config in cni_configs(machine.facts))
    name = wanted.name or "custom" if wanted else next(filter(None, traces), "calico")
    cluster = replace(spec_of(case, site.inventory), cni=name, encapsulation="vxlan" if name == "calico" else None)
    if name == "bridge":
        machine = site.machine
        yield from bridge_network(machine.facts, cluster.node(machine.name), cluster, case.examination.snapshot)
    elif site.machine is case.lead and name in ("calico", "flannel", "custom"):

        def objects(_: Snapshot) -> str:
            manifest = cni_manifest(cluster, wanted)
            return json.dumps({"apiVersion": "v1", "kind": "List", "items": manifest.objects if manifest else []})

        script = "k apply --server-side --force-conflicts --field-manager=provision -f -"
        yield steps.on_the_api(case, script, f"install the pod network ({name})", Later("its manifest", objects))


@repair("cni-config-invalid", part_of_up=True)
def correct_config(site: Site) -> Iterator[Change]:
    case, config = site.case, site.cause.subject
    if config.owner != case.cni:
        yield _set_aside(config)
        return
    key = "cni-conf.json" if case.cni == "flannel" else "cni_network_config"
    template = case.details.settings.get(key, "")
    if template and not re.search(r'"cniVersion": *"(0\.[34]\.\d|1\.0\.0)"', template):
        without = re.sub(r'\s*"cniVersion": *"[^"]*",?', "", template)
        text = without.replace("{", f'{{\n  "cniVersion": "{_CONFIG_VERSION}",', 1)
        namespace, name = steps.agent_of(case).namespace, steps.CONFIG_MAPS[case.cni]
        yield steps.patch(case, namespace, f"configmap/{name}", {"data": {key: text}}, f"set cniVersion in {name}")
    yield Change(backup_script(config.path), f"keep a copy of {config.path}")
    yield from write_config(site.machine)


@repair("stale-cni-config", part_of_up=True)
def set_stale_config_aside(site: Site) -> Iterator[Change]:
    yield _set_aside(site.cause.subject)
    yield from _write_config_if_missing(site)
    yield from steps.recreate(site.case, steps.stuck_pods(site.machine))


@repair("foreign-cni-config-shadows", part_of_up=True)
def set_foreign_config_aside(site: Site) -> Iterator[Change]:
    machine, config = site.machine, site.cause.subject
    if config == machine.cni_config:
        yield _set_aside(config)
    for link in machine.facts.links.values():
        if link.kind == "bridge" and any(address.network in config.subnets for address in link.addresses):
            yield steps.delete_link(machine, link.name)
    yield from _write_config_if_missing(site)
    yield from steps.recreate(site.case, [*pods_on(machine, config), *steps.stuck_pods(machine)])
