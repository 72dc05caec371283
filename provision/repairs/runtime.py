"""Repairs of the container runtime."""

import shlex
from collections.abc import Iterator

import yaml

from provision.diagnosis.case import Case
from provision.model.change import Change, WriteFile
from provision.model.images import qualified
from provision.model.paths import CONTAINERD_CONFIG, STATIC_PODS
from provision.repairs import steps
from provision.repairs.repair import Site, repair
from provision.tasks import containerd_config


@repair("service-not-enabled", part_of_up=True)
def start_service(site: Site) -> Iterator[Change]:
    unit = site.cause.subject
    yield Change(f"systemctl unmask {unit}\nsystemctl enable --now {unit}", f"enable and start {unit}")


@repair(
    "containerd-cri-disabled",
    "cgroup-driver-mismatch",
    "sandbox-image-unpullable",
    "cni-bin-dir-mismatch",
    part_of_up=True,
)
def configure_containerd(site: Site) -> Iterator[Change]:
    """One edit sets all that Kubernetes needs, so curing one of these does not lead to the next."""
    machine, facts = site.machine, site.machine.facts
    version, settings = facts.programs.get("containerd"), machine.vitals.containerd
    driver = machine.vitals.kubelet.settings.get("cgroup-driver", "systemd")
    if not (version and settings):
        return
    if driver != "systemd" and settings.systemd_cgroups:  # It is the kubelet that is out of line.
        yield steps.drop_kubelet_flag(machine, "cgroup-driver")
        yield steps.set_kubelet_setting(machine, "cgroupDriver", driver := "systemd")
    candidates = [settings.sandbox_image, *facts.kubeadm_images, *facts.images]
    pauses = [image for image in candidates if "/pause:" in image]
    if not pauses:
        return
    needs = containerd_config.Needs(
        pause_image=next((image for image in pauses if qualified(image) in facts.images), pauses[-1]),
        systemd_cgroups=driver == "systemd",
        mirrors=site.inventory.mirrors.registries,
        restrict_oom_score=not facts.system.may_lower_oom_score,
    )
    text = containerd_config.edited(facts.files.get(CONTAINERD_CONFIG, ""), version, needs)
    yield WriteFile(CONTAINERD_CONFIG, text, backup=True, validate="sh -c 'containerd --config \"$0\" config dump'")
    yield steps.restart(machine, "containerd", *["kubelet"] * machine.is_member)


@repair("runtime-lost-cni-watch", part_of_up=True)
def restart_runtime(site: Site) -> Iterator[Change]:
    yield steps.restart(site.machine, site.machine.vitals.runtime)


def _no_proxy(case: Case, old: str) -> str:
    plane = case.control_plane
    addresses = [*(machine.lab_address for machine in case.members), *(node.address for node in case.nodes)]
    servers = [machine.server.removeprefix("https://").rpartition(":")[0] for machine in case.members]
    inside = [*case.pod_ranges, plane and plane.service_cidr, *addresses, *servers, ".svc", ".cluster.local"]
    return ",".join(dict.fromkeys(str(entry) for entry in (*old.split(","), *inside) if entry))


@repair("proxy-captures-cluster-traffic")
def extend_no_proxy(site: Site) -> Iterator[Change]:
    machine, name = site.machine, site.cause.subject
    if pod := machine.vitals.static_pods.get(name):
        path = f"{STATIC_PODS}/{name}.yaml"
        document = yaml.safe_load(machine.facts.files[path])
        container = document["spec"]["containers"][0]
        others = [entry for entry in container["env"] if entry["name"].lower() != "no_proxy"]
        container["env"] = [*others, {"name": "NO_PROXY", "value": _no_proxy(site.case, pod.proxy.get("no_proxy", ""))}]
        yield WriteFile(path, yaml.safe_dump(document), backup=True, summary=f"extend NO_PROXY in {path}")
        return
    value = shlex.quote(_no_proxy(site.case, machine.vitals.unit(name).proxy.get("no_proxy", "")))
    # The last EnvironmentFile wins over every other source of a unit's variables.
    path = f"/etc/provision/no-proxy-{name}.env"
    yield WriteFile(path, f"NO_PROXY={value}\nno_proxy={value}\n", backup=True)
    drop_in = f"/etc/systemd/system/{name}.service.d/zz-provision-no-proxy.conf"
    yield WriteFile(drop_in, f"[Service]\nEnvironmentFile=-{path}\n", backup=True)
    yield steps.restart(machine, name)
