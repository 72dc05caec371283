"""Set up the node's runtime, and crictl's way to it."""

import re
import shlex
from collections.abc import Callable, Iterator

from provision.engine.task import task
from provision.files.package import script_in
from provision.model.change import Change, NotYetError, Text, WriteFile, ensure_file, has_content, now_or_later
from provision.model.documents import dig
from provision.model.host_facts import HostFacts
from provision.model.paths import CNI_PROGRAMS, CONTAINERD_CONFIG, CRICTL_CONFIG, CRIO_DROP_IN, DOCKER_CONFIG
from provision.model.runtimes import SOCKETS
from provision.model.scripts import edit, write
from provision.model.snapshot import Snapshot
from provision.model.spec import ClusterSpec, NodeSpec, Teardown
from provision.model.version import Version
from provision.tasks.cluster.kubeadm_config import INSTALLED_VERSION, cluster_configuration
from provision.tasks.node import containerd_config, crio_config, docker_config
from provision.tasks.node.host import proxy_will_change
from provision.tasks.node.images import kubeadm_images

_PAUSE = "PAUSE_IMAGE"
_CRIO_REGISTRIES = "/etc/containers/registries.conf.d/99-provision.conf"
_CRI_DOCKER_UNIT = "/etc/systemd/system/cri-docker.service"
# The Docker of Debian 12 has no such option.
_VALIDATE_DOCKER = """sh -c '! dockerd --help | grep -q -e --validate || dockerd --validate --config-file "$0"'"""
# Debian's containerd looks for network plugins in /usr/lib/cni even where no file says so.
_FIRST_CONFIG = f'version = 2\n\n[plugins."io.containerd.grpc.v1.cri".cni]\nbin_dir = "{CNI_PROGRAMS}"\n'


@task
def configure_runtime(
    host: HostFacts, cluster: ClusterSpec, snapshot: Snapshot, teardown: Teardown
) -> Iterator[Change]:
    """The runtime has to agree with the kubelet on cgroups, the pause image and where network plugins are."""
    for configure in (configure_containerd, configure_crio, configure_docker):
        yield from configure(host, cluster, snapshot, teardown)


@task
def configure_containerd(
    host: HostFacts, cluster: ClusterSpec, snapshot: Snapshot, teardown: Teardown
) -> Iterator[Change]:
    """containerd has to agree with the kubelet on cgroups, the pause image and where network plugins are."""
    if cluster.node(host.name).runtime != "containerd":
        return
    directory = containerd_config.hosts_directory(host.files.get(CONTAINERD_CONFIG, ""))
    for registry, url in cluster.mirrors.registries.items():
        path = f"{directory}/{registry}/hosts.toml"
        content = containerd_config.with_mirror(host.files.get(path, ""), url)
        yield from ensure_file(host, path, content, mode=0o600 if "@" in url else None, backup=True)
    config = now_or_later(
        "containerd's config", lambda now: _config(now.hosts[host.name], cluster, now, teardown), snapshot
    )
    rewriting = not has_content(host, CONTAINERD_CONFIG, config)
    if rewriting:
        check = "sh -c 'containerd --config \"$0\" config dump'"
        by_hand = _by_hand(host, config, cluster, teardown)
        yield WriteFile(CONTAINERD_CONFIG, config, backup=True, validate=check, by_hand=by_hand)
    yield from _restart(host, "containerd", rewriting or host.containerd_is_stale or proxy_will_change(host, cluster))


@task
def configure_crio(host: HostFacts, cluster: ClusterSpec, snapshot: Snapshot, teardown: Teardown) -> Iterator[Change]:
    """CRI-O has to agree with the kubelet on cgroups, the pause image and where network plugins are."""
    if cluster.node(host.name).runtime != "cri-o":
        return
    driver = _cgroup_driver(host, cluster, teardown)
    changes = _with_pause_image(
        host, CRIO_DROP_IN, lambda pause: crio_config.drop_in(host.files, pause, driver), cluster, snapshot
    )
    if cluster.mirrors.registries or _CRIO_REGISTRIES in host.digests:
        changes += ensure_file(host, _CRIO_REGISTRIES, crio_config.registries(cluster.mirrors.registries))
    yield from changes
    yield from _restart(host, "crio", bool(changes) or proxy_will_change(host, cluster))


@task
def configure_docker(host: HostFacts, cluster: ClusterSpec, snapshot: Snapshot, teardown: Teardown) -> Iterator[Change]:
    """Docker and cri-dockerd have to agree with the kubelet on cgroups, the pause image and network plugins."""
    if cluster.node(host.name).runtime != "docker":
        return
    old, driver = host.files.get(DOCKER_CONFIG, ""), _cgroup_driver(host, cluster, teardown)
    new = docker_config.daemon(old, host.docker, driver, cluster.mirrors.registries)
    if new != old:
        by_hand = edit(DOCKER_CONFIG, old, new) if old.strip() else None
        yield WriteFile(DOCKER_CONFIG, new, backup=True, validate=_VALIDATE_DOCKER, by_hand=by_hand)
    docker = list(
        _restart(
            host, "docker", new != old or proxy_will_change(host, cluster), script_in("tasks.node", "restart_docker.sh")
        )
    )
    adapter = [] if host.service("cri-docker").exists else [*ensure_file(host, _CRI_DOCKER_UNIT, docker_config.UNIT)]
    adapter += _with_pause_image(
        host,
        f"{_CRI_DOCKER_UNIT}.d/zz-provision.conf",
        lambda pause: docker_config.drop_in(host.docker.adapter_command, pause),
        cluster,
        snapshot,
    )
    yield from (*docker, *adapter)
    # It asks Docker for the cgroup driver only when it starts.
    yield from _restart(host, "cri-docker", bool(docker or adapter))


def _restart(host: HostFacts, name: str, changed: bool, script: str | None = None) -> Iterator[Change]:
    service = host.service(name)
    if changed or service.stale or not (service.active and service.enabled):
        script = script or f"systemctl daemon-reload\nsystemctl enable {name}\nsystemctl restart {name}"
        yield Change(script, f"enable and restart {name}")


def _with_pause_image(
    host: HostFacts, path: str, content: Callable[[str], str], cluster: ClusterSpec, snapshot: Snapshot
) -> list[Change]:
    text = now_or_later("the pause image", lambda now: content(kubeadm_images(cluster, now)["pause"]), snapshot)
    by_hand = None if isinstance(text, str) else f"{write(path, content(_PAUSE))}\n{_fill_in_pause(path, cluster)}"
    return list(ensure_file(host, path, text, by_hand=by_hand))


def _fill_in_pause(path: str, cluster: ClusterSpec) -> str:
    """Only the kubeadm that is still to come knows its pause image."""
    registry = shlex.quote(cluster_configuration(cluster, cluster.kubernetes)["imageRepository"])
    is_default = registry == "registry.k8s.io" and cluster.kubernetes.series >= (1, 25)
    own_registry = "" if is_default else f" --image-repository {registry}"
    return (
        f'pause=$(kubeadm config images list{own_registry} --kubernetes-version "{INSTALLED_VERSION}" | grep /pause:)\n'
        f'sed -i "s|{_PAUSE}|$pause|" {path}'
    )


def _cgroup_driver(host: HostFacts, cluster: ClusterSpec, teardown: Teardown) -> str:
    # A member keeps the driver that its kubelet runs with.
    driver = host.kubernetes.cgroup_driver if teardown.spares(host) else None
    return driver or dig(cluster.kubeadm, "KubeletConfiguration", "cgroupDriver") or cluster.cgroup_driver


def _config(host: HostFacts, cluster: ClusterSpec, snapshot: Snapshot, teardown: Teardown) -> str:
    version = host.programs.get("containerd")
    if not (version and host.has_usable_containerd):
        raise NotYetError
    return _edited(host, version, kubeadm_images(cluster, snapshot)["pause"], cluster, teardown)


def _by_hand(host: HostFacts, config: Text, cluster: ClusterSpec, teardown: Teardown) -> str:
    def put(text: str) -> str:
        old = host.files.get(CONTAINERD_CONFIG)
        return edit(CONTAINERD_CONFIG, old, text) if old else write(CONTAINERD_CONFIG, re.sub("\n+", "\n", text))

    if isinstance(config, str):
        return put(config)
    version = host.programs.get("containerd") or Version(1, 7)  # Every containerd reads the format of 1.x.
    return f"{put(_edited(host, version, _PAUSE, cluster, teardown))}\n{_fill_in_pause(CONTAINERD_CONFIG, cluster)}"


def _edited(host: HostFacts, version: Version, pause_image: str, cluster: ClusterSpec, teardown: Teardown) -> str:
    needs = containerd_config.Needs(
        pause_image=pause_image,
        systemd_cgroups=_cgroup_driver(host, cluster, teardown) != "cgroupfs",
        mirrors=cluster.mirrors.registries,
        restrict_oom_score=not host.system.may_lower_oom_score,  # As inside LXC; no pod would start otherwise.
    )
    text = host.files.get(CONTAINERD_CONFIG) or (_FIRST_CONFIG if version.major < 2 else "")
    return containerd_config.edited(text, version, needs)


@task
def configure_crictl(host: HostFacts, node: NodeSpec | None = None) -> Iterator[Change]:
    """Without an endpoint, crictl tries every runtime that it has heard of."""
    runtime = node.runtime if node else host.crictl_runtime or host.kubernetes.runtime
    text, socket = host.files.get(CRICTL_CONFIG, ""), SOCKETS[runtime]
    if runtime == "cri-o" and not (text or "crio" in host.programs):
        return  # CRI-O's package brings the file.
    if not re.search(rf"(?m)^runtime-endpoint:.*{re.escape(socket[socket.index('/run/') :])}", text):
        others = re.sub(r"(?m)^(runtime-endpoint:|image-endpoint:|---).*\n?", "", text)
        yield from ensure_file(host, CRICTL_CONFIG, f"runtime-endpoint: {socket}\n{others}", backup=True)
