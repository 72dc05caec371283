"""containerd, and crictl's way to it."""

import re
import shlex
from collections.abc import Iterator

from provision.engine.task import task
from provision.model.by_hand import edit, write
from provision.model.change import Change, NotYetError, Text, WriteFile, now_or_later
from provision.model.documents import dig
from provision.model.host_facts import HostFacts
from provision.model.paths import CNI_PROGRAMS, CONTAINERD_CONFIG, CRI_SOCKET
from provision.model.snapshot import Snapshot
from provision.model.spec import ClusterSpec, Teardown
from provision.model.version import Version
from provision.tasks import containerd_config
from provision.tasks.files import ensure_file, has_content
from provision.tasks.images import kubeadm_images
from provision.tasks.kubeadm_config import INSTALLED_VERSION, cluster_configuration
from provision.tasks.packages import has_usable_containerd
from provision.tasks.proxy import proxy_will_change

_PAUSE = "PAUSE_IMAGE"
# Debian's containerd looks for network plugins in /usr/lib/cni even where no file says so.
_FIRST_CONFIG = f'version = 2\n\n[plugins."io.containerd.grpc.v1.cri".cni]\nbin_dir = "{CNI_PROGRAMS}"\n'


@task
def configure_runtime(
    host: HostFacts, cluster: ClusterSpec, snapshot: Snapshot, teardown: Teardown
) -> Iterator[Change]:
    """The runtime has to agree with the kubelet on cgroups, the pause image and where network plugins are."""
    yield from configure_containerd(host, cluster, snapshot, teardown)


@task
def configure_containerd(
    host: HostFacts, cluster: ClusterSpec, snapshot: Snapshot, teardown: Teardown
) -> Iterator[Change]:
    """containerd has to agree with the kubelet on cgroups, the pause image and where network plugins are."""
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
    service = host.service("containerd")
    stale = host.containerd_is_stale or proxy_will_change(host, cluster)
    if rewriting or stale or not (service.active and service.enabled):
        script = "systemctl daemon-reload\nsystemctl enable containerd\nsystemctl restart containerd"
        yield Change(script, "enable and restart containerd")


def _config(host: HostFacts, cluster: ClusterSpec, snapshot: Snapshot, teardown: Teardown) -> str:
    version = host.programs.get("containerd")
    if not (version and has_usable_containerd(host)):
        raise NotYetError
    return _edited(host, version, kubeadm_images(cluster, snapshot)["pause"], cluster, teardown)


def _by_hand(host: HostFacts, config: Text, cluster: ClusterSpec, teardown: Teardown) -> str:
    def put(text: str) -> str:
        old = host.files.get(CONTAINERD_CONFIG)
        return edit(CONTAINERD_CONFIG, old, text) if old else write(CONTAINERD_CONFIG, text)

    if isinstance(config, str):
        return put(config)
    # Every containerd reads the format of 1.x, and only the kubeadm that is still to come knows its pause image.
    registry = shlex.quote(cluster_configuration(cluster, cluster.kubernetes)["imageRepository"])
    return (
        f"{put(_edited(host, host.programs.get('containerd') or Version(1, 7), _PAUSE, cluster, teardown))}\n"
        f"pause=$(kubeadm config images list --image-repository {registry} \\\n"
        f'    --kubernetes-version "{INSTALLED_VERSION}" | grep /pause:)\n'
        f'sed -i "s|{_PAUSE}|$pause|" {CONTAINERD_CONFIG}'
    )


def _edited(host: HostFacts, version: Version, pause_image: str, cluster: ClusterSpec, teardown: Teardown) -> str:
    # A member keeps the driver that its kubelet runs with.
    driver = host.kubernetes.cgroup_driver if teardown.spares(host) else None
    needs = containerd_config.Needs(
        pause_image=pause_image,
        systemd_cgroups=(
            driver or dig(cluster.kubeadm, "KubeletConfiguration", "cgroupDriver") or cluster.cgroup_driver
        )
        != "cgroupfs",
        mirrors=cluster.mirrors.registries,
        restrict_oom_score=not host.system.may_lower_oom_score,  # As inside LXC; no pod would start otherwise.
    )
    text = host.files.get(CONTAINERD_CONFIG) or (_FIRST_CONFIG if version.major < 2 else "")
    return containerd_config.edited(text, version, needs)


@task
def configure_crictl(host: HostFacts) -> Iterator[Change]:
    """Without an endpoint, crictl tries every runtime that it has heard of."""
    path = "/etc/crictl.yaml"
    text = host.files.get(path, "")
    if not re.search(r"(?m)^runtime-endpoint:.*/run/containerd/containerd\.sock", text):
        others = re.sub(r"(?m)^(runtime-endpoint:|image-endpoint:|---).*\n?", "", text)
        yield from ensure_file(host, path, f"runtime-endpoint: {CRI_SOCKET}\n{others}", backup=True)
