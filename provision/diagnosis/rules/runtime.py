"""The container runtime."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from ipaddress import IPv4Address, ip_network
from urllib.parse import urlsplit

from provision.diagnosis.case import Case, Machine
from provision.diagnosis.rule import Cause, Layer, cluster_rule, host_rule
from provision.model.images import qualified
from provision.model.vitals import Containerd


def containerd_of(machine: Machine) -> Containerd | None:
    """Its settings, where it is what runs the pods."""
    settings = machine.vitals.containerd
    return settings if machine.vitals.runtime == "containerd" and settings and settings.serves_cri else None


@host_rule(
    "service-not-enabled",
    Layer.RUNTIME,
    "Enable the service and start it.",
    explains=("kubelet-cannot-reach-api", "runtime-lost-cni-watch"),
    lasting=True,
)
def service_not_enabled(machine: Machine) -> Iterator[Cause]:
    """The kubelet or the runtime is stopped, with no crash on record, or would not start at the next boot."""
    for name in (*machine.vitals.runtime_units, "kubelet"):
        unit = machine.vitals.unit(name)
        evidence = [f"{name}.service is {unit.file_state} and {unit.state}"]
        stopped = unit.file_state and unit.state == "dead" and not (unit.crashed or unit.starting)
        if stopped or unit.file_state.startswith("masked"):
            yield Cause(f"{name} is stopped", evidence, subject=name)
        elif unit.file_state == "disabled" and not (name == "containerd" and "docker0" in machine.facts.links):
            yield Cause(f"{name} will not start after a reboot", evidence, "warning", name)


@cluster_rule(
    "containerd-cri-disabled",
    Layer.RUNTIME,
    "Take cri out of disabled_plugins, and set the cgroup driver too: deleting config.toml would leave that wrong.",
    lasting=True,
)
def containerd_cri_disabled(case: Case) -> Iterator[Cause]:
    """containerd runs without the plugin that the kubelet talks to. Docker's package ships it that way."""
    for machine in case.machines.values():
        vitals, version = machine.vitals, machine.facts.programs.get("containerd")
        if (
            vitals.runtime != "containerd"
            or not vitals.containerd
            or len(vitals.cri_sockets) > 1
            or machine.is_load_balancer
        ):
            continue
        said, kubelet = machine.said("unknown service runtime"), machine.facts.programs.get("kubelet")
        if not vitals.containerd.serves_cri:
            yield Cause(
                "containerd has its CRI plugin turned off",
                ["it is in disabled_plugins, or did not load", *machine.said("failed to load plugin"), *said],
                host=machine.name,
            )
        elif version and kubelet and version.series < (1, 6) and kubelet.series >= (1, 26):
            summary = f"containerd {version} lacks the CRI version that kubelet {kubelet} needs"
            yield Cause(summary, said, advice="Install containerd 1.6 or newer.", host=machine.name)


@host_rule("cgroup-driver-mismatch", Layer.RUNTIME, "Set both to systemd, and restart them.", lasting=True)
def cgroup_driver_mismatch(machine: Machine) -> Iterator[Cause]:
    """The kubelet and the runtime manage cgroups in different ways. The cluster starts, then its pods are killed
    every few minutes."""
    runtime, kubelet = machine.facts.programs.get("containerd"), machine.facts.programs.get("kubelet")
    if not (settings := containerd_of(machine)):
        if said := machine.said("is different from docker cgroup driver"):
            advice = 'Put "exec-opts": ["native.cgroupdriver=systemd"] in /etc/docker/daemon.json, and restart Docker.'
            yield Cause("the kubelet and Docker use different cgroup drivers", said, advice=advice)
        return
    asks_the_runtime = runtime and kubelet and runtime.major >= 2 and kubelet.series >= (1, 31)
    driver = machine.vitals.kubelet.settings.get("cgroup-driver")
    if driver and not asks_the_runtime and (driver == "systemd") != settings.systemd_cgroups:
        evidence = [f"the kubelet uses {driver}", f"containerd has SystemdCgroup = {settings.systemd_cgroups}"]
        yield Cause("the kubelet and containerd use different cgroup drivers", evidence)


@host_rule("sandbox-image-unpullable", Layer.RUNTIME, "Set it to the pause image that kubeadm pulled.", lasting=True)
def sandbox_image_unpullable(machine: Machine) -> Iterator[Cause]:
    """Every pod starts from the runtime's own pause image, which need not be the one that kubeadm pulled."""
    settings = containerd_of(machine)
    if settings and machine.facts.images and qualified(settings.sandbox_image) not in machine.facts.images:
        image = settings.sandbox_image
        if said := machine.said(f'sandbox image "{image}', f'sandbox image \\"{image}'):
            yield Cause(f"no pod can start, because containerd cannot pull {image}", ["it is not stored here", *said])


@cluster_rule(
    "multiple-cri-sockets",
    Layer.RUNTIME,
    "Give kubeadm --cri-socket, or criSocket in its config. provision always does.",
)
def multiple_cri_sockets(case: Case) -> Iterator[Cause]:
    """With two runtimes listening, kubeadm refuses to guess, even to renew a certificate."""
    for machine in case.machines.values():
        sockets = machine.vitals.cri_sockets
        has_docker = any("cri-dockerd" in socket for socket in sockets)  # It cannot run without containerd.
        its_own = has_docker and (machine.vitals.runtime == "cri-docker" or not machine.is_member)
        if len(sockets) - its_own > 1:
            yield Cause("more than one runtime is listening", [", ".join(sockets)], "warning", host=machine.name)


@host_rule(
    "proxy-captures-cluster-traffic",
    Layer.RUNTIME,
    "Add the nodes, the pod range and the Service range to NO_PROXY.",
    explains=("kubelet-cannot-reach-api",),
    lasting=True,
)
def proxy_captures_cluster_traffic(machine: Machine) -> Iterator[Cause]:
    """A proxy that was set for downloads gets the cluster's own traffic too, which it cannot deliver."""
    case, vitals = machine.case, machine.vitals
    api = [urlsplit(machine.server).hostname or ""]
    services = case.control_plane and case.control_plane.service_cidr
    # Of the pod networks' plugins, which containerd starts, only Calico's calls the API.
    calls = {"kubelet": api, vitals.runtime: [str(services[1])] if services and case.cni == "calico" else []}
    users = {name: vitals.unit(name).proxy for name in calls}
    for name, pod in vitals.static_pods.items():
        kubelets = [str(node.address) for node in case.nodes if node.address]
        calls[name] = kubelets if name == "kube-apiserver" else api if name.startswith("kube-") else []
        users[name] = pod.proxy
    for name, proxy in users.items():
        if captured := [target for target in calls[name] if target and _is_proxied(target, proxy)]:
            evidence = [f"HTTPS_PROXY={proxy['https_proxy']}", f"NO_PROXY={proxy.get('no_proxy', '')}"]
            yield Cause(f"{name} sends its traffic for {', '.join(captured)} to a proxy", evidence, subject=name)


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
