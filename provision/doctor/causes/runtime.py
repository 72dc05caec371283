"""The container runtime."""

import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from ipaddress import IPv4Address, ip_network
from pathlib import PurePosixPath
from urllib.parse import urlsplit

import yaml

from provision.doctor import steps
from provision.doctor.case import Case, Machine, config_document, plugins_of
from provision.doctor.cause import FaultStep, Layer, OutOfReachError, RepairContext, Sighting, cluster_cause, host_cause
from provision.doctor.steps import new_pod, written
from provision.doctor.symptoms import all_symptoms
from provision.model.change import Change, WriteFile, backup_script
from provision.model.examination import Containerd
from provision.model.objects import qualified
from provision.model.paths import CONTAINERD_CONFIG, STATIC_PODS
from provision.tasks.node import containerd_config


def containerd_of(machine: Machine) -> Containerd | None:
    """Its settings, where it is what runs the pods."""
    settings = machine.vitals.containerd
    return settings if machine.runtime == "containerd" and settings and settings.serves_cri else None


@host_cause(
    "service-not-enabled",
    Layer.RUNTIME,
    "Enable the service and start it.",
    explains=("kubelet-cannot-reach-api", "runtime-lost-cni-watch"),
    permanent=True,
)
def service_not_enabled(machine: Machine) -> Iterator[Sighting]:
    """The kubelet or the runtime is stopped, with no crash on record, or would not start at the next boot."""
    for name in (*machine.runtime_units, "kubelet"):
        unit = machine.facts.service(name)
        evidence = [f"{name}.service is {unit.file_state} and {unit.state}"]
        stopped = unit.file_state and unit.state == "dead" and not (unit.crashed or unit.starting)
        if stopped or unit.file_state.startswith("masked"):
            yield Sighting(f"{name} is stopped", evidence, subject=name)
        elif unit.file_state == "disabled" and not (name == "containerd" and "docker0" in machine.facts.links):
            yield Sighting(f"{name} will not start after a reboot", evidence, "warning", name)


@service_not_enabled.repair(part_of_up=True)
def start_service(context: RepairContext) -> Iterator[Change]:
    unit = context.sighting.subject
    yield Change(f"systemctl unmask {unit}\nsystemctl enable --now {unit}", f"enable and start {unit}")


@service_not_enabled.fault()
def plant_service_not_enabled(machine: Machine) -> Iterator[FaultStep]:
    """Stop and disable the kubelet."""
    yield "systemctl disable --now kubelet"


@cluster_cause(
    "containerd-cri-disabled",
    Layer.RUNTIME,
    "Take cri out of disabled_plugins, and set the cgroup driver too: deleting config.toml would leave that wrong.",
    permanent=True,
)
def containerd_cri_disabled(case: Case) -> Iterator[Sighting]:
    """containerd runs without the plugin that the kubelet talks to. Docker's package ships it that way."""
    for machine in case.machines.values():
        vitals, version = machine.vitals, machine.facts.programs.get("containerd")
        if (
            machine.runtime != "containerd"
            or not vitals.containerd
            or len(vitals.cri_sockets) > 1
            or machine.is_load_balancer
        ):
            continue
        said, kubelet = machine.said("unknown service runtime"), machine.facts.programs.get("kubelet")
        if not vitals.containerd.serves_cri:
            failure = [line for line in machine.said("failed to load plugin") if "cri" in line.lower()]
            yield Sighting(
                "containerd has its CRI plugin turned off",
                [f"it is in `disabled_plugins` in {CONTAINERD_CONFIG}, or did not load", *failure, *said],
                host=machine.name,
                is_presumed=bool(failure),  # Any wrong value in its part of the config does that.
            )
        elif version and kubelet and version.series < (1, 6) and kubelet.series >= (1, 26):
            summary = f"containerd {version} lacks the CRI version that kubelet {kubelet} needs"
            yield Sighting(summary, said, advice="Install containerd 1.6 or newer.", host=machine.name)


@containerd_cri_disabled.fault()
def plant_containerd_cri_disabled(machine: Machine) -> Iterator[FaultStep]:
    """Put the config of Docker's package in place of containerd's."""
    yield from _edit_containerd(machine, '1c disabled_plugins = ["cri"]\nd')


def _kubelets_driver(machine: Machine) -> str | None:
    """Unset, it is cgroupfs. But a file in the kubelet's --config-dir may set it, so that takes runc's complaint."""
    is_refused = machine.said("expected cgroupsPath") and all_symptoms(machine.case)  # The log outlasts the fault.
    return machine.vitals.kubelet.settings.get("cgroup-driver", "cgroupfs" if is_refused else None)


@host_cause("cgroup-driver-mismatch", Layer.RUNTIME, "Set both to systemd, and restart them.", permanent=True)
def cgroup_driver_mismatch(machine: Machine) -> Iterator[Sighting]:
    """The kubelet and the runtime manage cgroups in different ways. The cluster starts, then its pods are killed
    every few minutes."""
    runtime, kubelet = machine.facts.programs.get("containerd"), machine.facts.programs.get("kubelet")
    if not (settings := containerd_of(machine)):
        if said := machine.said("is different from docker cgroup driver"):
            advice = 'Put "exec-opts": ["native.cgroupdriver=systemd"] in /etc/docker/daemon.json, and restart Docker.'
            yield Sighting("the kubelet and Docker use different cgroup drivers", said, advice=advice)
        return
    asks_the_runtime = runtime and kubelet and runtime.major >= 2 and kubelet.series >= (1, 31)
    driver = _kubelets_driver(machine)
    if driver and not asks_the_runtime and (driver == "systemd") != settings.systemd_cgroups:
        evidence = [f"the kubelet uses {driver}", f"containerd has SystemdCgroup = {settings.systemd_cgroups}"]
        places = f"{machine.kubelet_setting('cgroup-driver')}, and `SystemdCgroup` in {CONTAINERD_CONFIG}"
        yield Sighting(f"the kubelet and containerd use different cgroup drivers ({places})", evidence)


@cgroup_driver_mismatch.fault()
def plant_cgroup_driver_mismatch(machine: Machine) -> Iterator[FaultStep]:
    """Switch containerd's cgroup driver."""
    containerd, kubelet = machine.facts.programs.get("containerd"), machine.facts.programs.get("kubelet")
    if containerd and kubelet and containerd.major >= 2 and kubelet.series >= (1, 31):
        raise OutOfReachError("this kubelet takes its driver from containerd 2, so the two cannot differ")
    yield from _edit_containerd(machine, "s/SystemdCgroup = true/SystemdCgroup = false/")


@host_cause("sandbox-image-unpullable", Layer.RUNTIME, "Set it to the pause image that kubeadm pulled.", permanent=True)
def sandbox_image_unpullable(machine: Machine) -> Iterator[Sighting]:
    """Every pod starts from the runtime's own pause image, which need not be the one that kubeadm pulled."""
    settings = containerd_of(machine)
    if settings and machine.facts.images and qualified(settings.sandbox_image) not in machine.facts.images:
        image = settings.sandbox_image
        if said := machine.said(f'sandbox image "{image}', f'sandbox image \\"{image}'):
            place = f"`sandbox_image` or `sandbox` in {CONTAINERD_CONFIG}"
            summary = f"no pod can start, because containerd cannot pull {image} ({place})"
            yield Sighting(summary, ["it is not stored here", *said])


@sandbox_image_unpullable.fault()
def plant_sandbox_image_unpullable(machine: Machine) -> Iterator[FaultStep]:
    """Give containerd a pause image that does not exist."""
    yield from _edit_containerd(machine, r"s#[a-z0-9./-]*/pause:#registry.invalid/pause:#")
    yield from steps.recreate(machine.case, machine.pods_where(lambda pod: pod.workload == "daemonset/kube-proxy"))
    yield steps.until(
        "journalctl -u kubelet --since -1min | grep -q 'sandbox image.*registry.invalid'", 90, "a pod to fail"
    )


@host_cause("cni-bin-dir-mismatch", Layer.CNI, "Point containerd at /opt/cni/bin, and restart it.", permanent=True)
def cni_bin_dir_mismatch(machine: Machine) -> Iterator[Sighting]:
    """Pod networks install their plugin in /opt/cni/bin, and Debian's containerd looks in /usr/lib/cni."""
    settings, config = containerd_of(machine), machine.cni_config
    for plugin in plugins_of(config_document(machine, config)) if settings and config else ():
        assert settings
        places = {str(p.parent) for p in map(PurePosixPath, machine.vitals.cni_programs) if p.name == plugin}
        if places and not places & {directory.rstrip("/") for directory in settings.plugin_directories}:
            where = (
                f"it is in {', '.join(sorted(places))}; containerd looks in {', '.join(settings.plugin_directories)}"
            )
            summary = f"pods cannot start, because containerd does not find the plugin {plugin}"
            summary += f" (`bin_dir` or `bin_dirs` in {CONTAINERD_CONFIG})"
            yield Sighting(summary, [where, *machine.said("failed to find plugin")])
            return


@containerd_cri_disabled.repair(part_of_up=True)
@cgroup_driver_mismatch.repair(part_of_up=True)
@sandbox_image_unpullable.repair(part_of_up=True)
@cni_bin_dir_mismatch.repair(part_of_up=True)
def configure_containerd(context: RepairContext) -> Iterator[Change]:
    """One edit sets all that Kubernetes needs, so curing one of these does not lead to the next."""
    machine, facts = context.machine, context.machine.facts
    version, settings = facts.programs.get("containerd"), machine.vitals.containerd
    if not (version and settings):
        return
    # Changing containerd's driver alone could part it from a kubelet that agrees with it.
    presumed = "cgroupfs" if machine.is_member and not settings.systemd_cgroups else "systemd"
    driver = _kubelets_driver(machine) or presumed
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
        mirrors=context.inventory.mirrors.registries,
        restrict_oom_score=not facts.system.may_lower_oom_score,
    )
    text = containerd_config.edited(facts.files.get(CONTAINERD_CONFIG, ""), version, needs)
    yield WriteFile(CONTAINERD_CONFIG, text, backup=True, validate="sh -c 'containerd --config \"$0\" config dump'")
    units = ("containerd", "kubelet") if machine.is_member else ("containerd",)
    yield steps.restart(machine, *units)


@cni_bin_dir_mismatch.fault()
def plant_cni_bin_dir_mismatch(machine: Machine) -> Iterator[FaultStep]:
    """Make containerd look for CNI plugins in the wrong place."""
    yield from _edit_containerd(machine, "s#/opt/cni/bin#/usr/local/lib/cni#")
    yield from new_pod(machine)


@cluster_cause(
    "multiple-cri-sockets",
    Layer.RUNTIME,
    "Give kubeadm --cri-socket, or criSocket in its config. provision always does.",
)
def multiple_cri_sockets(case: Case) -> Iterator[Sighting]:
    """With two runtimes listening, kubeadm refuses to guess, even to renew a certificate."""
    for machine in case.machines.values():
        sockets = machine.vitals.cri_sockets
        has_docker = any("cri-dockerd" in socket for socket in sockets)  # It cannot run without containerd.
        its_own = has_docker and (machine.runtime == "cri-docker" or not machine.is_member)
        if len(sockets) - its_own > 1:
            yield Sighting("more than one runtime is listening", [", ".join(sockets)], "warning", host=machine.name)


@host_cause(
    "proxy-captures-cluster-traffic",
    Layer.RUNTIME,
    "Add the nodes, the pod range and the Service range to NO_PROXY.",
    explains=("kubelet-cannot-reach-api",),
    permanent=True,
)
def proxy_captures_cluster_traffic(machine: Machine) -> Iterator[Sighting]:
    """A proxy that was set for downloads gets the cluster's own traffic too, which it cannot deliver."""
    case, vitals = machine.case, machine.vitals
    api = [urlsplit(machine.server).hostname or ""]
    services = case.control_plane and case.control_plane.service_cidr
    # The runtime starts the pod network's plugin, which may call the API.
    calls = {"kubelet": api, machine.runtime: [str(services[1])] if services and case.network.plugin_kubeconfig else []}
    users = {name: machine.vitals.proxies.get(name, {}) for name in calls}
    for name, pod in vitals.static_pods.items():
        kubelets = [str(node.address) for node in case.nodes if node.address]
        calls[name] = kubelets if name == "kube-apiserver" else api if name.startswith("kube-") else []
        users[name] = pod.proxy
    for name, proxy in users.items():
        if captured := [target for target in calls[name] if target and _is_proxied(target, proxy)]:
            evidence = [f"HTTPS_PROXY={proxy['https_proxy']}", f"NO_PROXY={proxy.get('no_proxy', '')}"]
            yield Sighting(f"{name} sends its traffic for {', '.join(captured)} to a proxy", evidence, subject=name)


@proxy_captures_cluster_traffic.repair()
def extend_no_proxy(context: RepairContext) -> Iterator[Change]:
    machine, name = context.machine, context.sighting.subject
    if pod := machine.vitals.static_pods.get(name):
        path = f"{STATIC_PODS}/{name}.yaml"
        document = yaml.safe_load(machine.facts.files[path])
        container = document["spec"]["containers"][0]
        others = [entry for entry in container["env"] if entry["name"].lower() != "no_proxy"]
        container["env"] = [
            *others,
            {"name": "NO_PROXY", "value": _no_proxy(context.case, pod.proxy.get("no_proxy", ""))},
        ]
        yield WriteFile(path, yaml.safe_dump(document), backup=True, summary=f"extend NO_PROXY in {path}")
        return
    value = shlex.quote(_no_proxy(context.case, machine.vitals.proxies.get(name, {}).get("no_proxy", "")))
    # The last EnvironmentFile wins over every other source of a unit's variables.
    path = f"/etc/provision/no-proxy-{name}.env"
    yield WriteFile(path, f"NO_PROXY={value}\nno_proxy={value}\n", backup=True)
    drop_in = f"/etc/systemd/system/{name}.service.d/zz-provision-no-proxy.conf"
    yield WriteFile(drop_in, f"[Service]\nEnvironmentFile=-{path}\n", backup=True)
    yield steps.restart(machine, name)


@proxy_captures_cluster_traffic.fault()
def plant_proxy_captures(machine: Machine) -> Iterator[FaultStep]:
    """Give the kubelet a proxy, and no NO_PROXY."""
    folder = "/etc/systemd/system/kubelet.service.d"
    yield written(f"{folder}/http-proxy.conf", "[Service]\nEnvironment=HTTPS_PROXY=http://127.0.0.1:3128")
    yield f"rm -f {folder}/zz-provision-no-proxy.conf"
    yield steps.restart(machine, "kubelet")


def _is_proxied(target: str, proxy: Mapping[str, str]) -> bool:
    if "https_proxy" not in proxy or target == "localhost" or target.startswith("127."):
        return False
    for entry in map(str.strip, proxy.get("no_proxy", "").split(",")):
        name = entry.partition(":")[0].lstrip("*.")
        if entry == "*" or (name and f".{target}".endswith(f".{name}")):
            return False
        with suppress(ValueError):
            if IPv4Address(target) in ip_network(entry, strict=False):
                return False
    return True


def _no_proxy(case: Case, old: str) -> str:
    plane = case.control_plane
    addresses = [*(machine.lab_address for machine in case.members), *(node.address for node in case.nodes)]
    servers = [machine.server.removeprefix("https://").rpartition(":")[0] for machine in case.members]
    inside = [*case.pod_ranges, plane and plane.service_cidr, *addresses, *servers, ".svc", ".cluster.local"]
    return ",".join(dict.fromkeys(str(entry) for entry in (*old.split(","), *inside) if entry))


def _edit_containerd(machine: Machine, expression: str) -> Iterator[FaultStep]:
    if machine.runtime != "containerd":
        raise OutOfReachError("it needs containerd")
    # Written out in full, every setting is there to be edited.
    dump = f"containerd config dump | sed -E {shlex.quote(expression)} | grep -v '^imports'"
    yield f'{backup_script(CONTAINERD_CONFIG)}\nnew=$({dump}); echo "$new" > {CONTAINERD_CONFIG}'
    yield steps.restart(machine, "containerd")
