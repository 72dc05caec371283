"""Keep a cluster's state on its nodes."""

import shlex
from collections.abc import Iterator

from provision.cni.configs import PLACEHOLDER, cni_configs
from provision.cni.networks import NETWORKS
from provision.engine.task import task
from provision.files.package import script_in
from provision.model.change import Change
from provision.model.host_facts import HostFacts
from provision.model.paths import (
    APPLIED_MIRRORS,
    APPLIED_OVERRIDES,
    CRICTL_CONFIG,
    DOCKER_CONFIG,
    INIT_CONFIG,
    KUBELET_DROP_IN,
    PROXY_SETTINGS,
    SAVES,
    UNFINISHED_RESTORE,
)
from provision.model.records import Save
from provision.model.runtimes import SERVICES, Runtime
from provision.model.spec import Teardown
from provision.tasks.node.host import MODULES_FILE, SYSCTL_FILE

_INCOMPLETE = f"{SAVES}/.incomplete"
_ETCD_COPY = f"{SAVES}/.etcd"
DISCARD_COPIES = f"rm -rf {_INCOMPLETE} {_ETCD_COPY}"  # What a failed save has copied so far holds keys.
# The timer lets etcd go on if this run does not come back.
_HOLD = """\
systemctl stop provision-release-etcd.timer 2> /dev/null || true
systemd-run --quiet --collect --unit=provision-release-etcd --on-active=60 --timer-property=AccuracySec=1 \\
    pkill -CONT -x etcd
hold"""
_COPY_AND_RELEASE = f"""\
trap release EXIT
rm -rf {_ETCD_COPY}
install -d -m 700 {SAVES}
copy_held {_ETCD_COPY}
systemctl stop provision-release-etcd.timer 2> /dev/null || true"""
_FILES = (
    *("/var/lib/kubelet/pki", "/var/lib/kubelet/*.yaml", "/var/lib/kubelet/*.env", "/var/lib/kubelet/*.json"),
    APPLIED_OVERRIDES,
    PLACEHOLDER,
    # A pod network that has pods writes its files again, from what is in etcd.
    *(path for network in NETWORKS.values() for path in network.saved_files),
)
_LISTS = ("/etc/apt/sources.list.d/{}.list", "/etc/yum.repos.d/{}.repo")  # dnf's holds are a line in the second.
_KUBERNETES_LISTS = tuple(path.format("kubernetes") for path in _LISTS)
OF_RELEASE_FILES = ("/etc/systemd/system/kubelet.service", KUBELET_DROP_IN, *_KUBERNETES_LISTS)
_RUNTIME_CONFIGS: dict[Runtime, tuple[str, ...]] = {
    "containerd": ("/etc/containerd",),
    "cri-o": ("/etc/crio", "/etc/containers/registries.conf*", *(path.format("cri-o") for path in _LISTS)),
    "docker": (DOCKER_CONFIG, "/etc/docker/certs.d"),
}
VOLUMES_FILE = "volumes.tar"
VOLUME_SECONDS = 6 * 3600


class KeepSave(Change):
    """With this one, the save exists."""


def _unit_paths(name: str) -> tuple[str, ...]:
    """All but the package's own unit, which goes with the program's version."""
    unit = f"systemd/system/{name}.service"
    return f"/etc/{unit}", f"/etc/{unit}.d", f"/usr/lib/{unit}.d", f"/etc/default/{name}", f"/etc/sysconfig/{name}"


def runtime_paths(runtime: Runtime) -> tuple[str, ...]:
    units = (path for service in SERVICES[runtime] for path in _unit_paths(service))
    return *_RUNTIME_CONFIGS[runtime], *units, PROXY_SETTINGS


def settings_paths(runtime: Runtime) -> tuple[str, ...]:
    """What makes a host this node, beside the files that a reset deletes."""
    kubelet = (*_unit_paths("kubelet"), "/usr/lib/systemd/system/kubelet.service", "/etc/kubernetes/kubelet.conf.d")
    others = (CRICTL_CONFIG, SYSCTL_FILE, MODULES_FILE, INIT_CONFIG, APPLIED_MIRRORS, *_KUBERNETES_LISTS)
    return *kubelet, *runtime_paths(runtime), *others


def several_members(save: Save) -> dict[str, str]:
    directories = {name: node.etcd_directory for name, node in save.nodes.items() if node.etcd_directory}
    return directories if len(directories) > 1 else {}


@task
def copy_etcd_members(teardown: Teardown) -> Iterator[Change]:
    """etcd's members agree only if they are copied at one instant, so all are held still before any is let go."""
    members = several_members(teardown.save) if teardown.save else {}
    for step, summary in ((_HOLD, "hold etcd still"), (_COPY_AND_RELEASE, "copy etcd, and let it go on")):
        for host, directory in members.items():
            script = f"{script_in('tasks.cluster', 'hold_etcd.sh', ETCD_DIRECTORY=directory)}\n{step}"
            yield Change(script, summary, on=host, advice=_advice(teardown), outdates="nothing")


@task
def copy_state(host: HostFacts, teardown: Teardown) -> Iterator[Change]:
    """Copy etcd, the node's Kubernetes config and certificates, its settings and its volumes."""
    if (save := teardown.save) and (node := save.nodes.get(host.name)):
        own_configs = [config.path for config in cni_configs(host) if config.shadows and save.cni == "custom"]
        settings = {
            "TARGET": _INCOMPLETE,
            "FILES": " ".join([*_FILES, *own_configs]),
            "SETTINGS": " ".join(settings_paths(node.runtime) if node.runtime else ()),
            "ETCD_DIRECTORY": node.etcd_directory or "",
            "ETCD_COPY": _ETCD_COPY if several_members(save) else "",
        }
        script = script_in("tasks.cluster", "hold_etcd.sh", "save.sh", **settings)
        summary = "save its part of the cluster"
        yield Change(script, summary, stdin=save.text, advice=_advice(teardown), outdates="nothing")
        if node.volumes:
            yield Change(
                script_in("tasks.cluster", "save_volumes.sh", ARCHIVE=f"{_INCOMPLETE}/{VOLUMES_FILE}"),
                "save its volumes",
                stdin="\n".join(node.volumes),
                timeout=VOLUME_SECONDS,
                advice=_advice(teardown),
                outdates="nothing",
            )


def _advice(teardown: Teardown) -> str | None:
    return "Nothing was reset. To go on without a save, add --no-save." if teardown.hosts else None


@task
def keep_copy(host: HostFacts, teardown: Teardown) -> Iterator[Change]:
    """Only when every node has its copy does it take its name, and push older ones out."""
    if (save := teardown.save) and host.name in save.nodes:
        target, old = f"{SAVES}/{save.name}", f"{SAVES}/.replaced"
        script = f"rm -rf {old}\n[ ! -e {target} ] || mv {target} {old}\nmv {_INCOMPLETE} {target}\nrm -rf {old}"
        if teardown.restore and save.kind == "auto" and host.name == next(iter(save.nodes)):
            # In one change, or a run that died just after it would be followed by a restore of this new save.
            marker = UNFINISHED_RESTORE
            script = (
                f"printf %s {shlex.quote(teardown.restore.text)} > {marker}.new\nmv {marker}.new {marker}\n{script}"
            )
        yield KeepSave(script, f"keep it as {save.name}", outdates="nothing")
    for name in teardown.old_saves:
        if any(kept.name == name for kept in host.saves):
            yield Change(f"rm -rf {SAVES}/{name}", f"delete the old save {name}", outdates="nothing")
