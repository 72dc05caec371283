"""containerd, and crictl's way to it."""

import re
from collections.abc import Iterator

from provision.engine.task import task
from provision.model.change import Change, NotYetError, WriteFile, now_or_later
from provision.model.documents import dig
from provision.model.host_facts import HostFacts
from provision.model.paths import CONTAINERD_CONFIG, CRI_SOCKET
from provision.model.snapshot import Snapshot
from provision.model.spec import ClusterSpec, Teardown
from provision.tasks import containerd_config
from provision.tasks.files import ensure_file, has_content
from provision.tasks.images import kubeadm_images
from provision.tasks.packages import has_usable_containerd
from provision.tasks.proxy import proxy_will_change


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
        yield WriteFile(CONTAINERD_CONFIG, config, backup=True, validate=check)
    service = host.service("containerd")
    stale = host.containerd_is_stale or proxy_will_change(host, cluster)
    if rewriting or stale or not (service.active and service.enabled):
        script = "systemctl daemon-reload\nsystemctl enable containerd\nsystemctl restart containerd"
        yield Change(script, "enable and restart containerd")


def _config(host: HostFacts, cluster: ClusterSpec, snapshot: Snapshot, teardown: Teardown) -> str:
    version = host.programs.get("containerd")
    if not (version and has_usable_containerd(host)):
        raise NotYetError
    # A member keeps the driver that its kubelet runs with.
    driver = host.kubernetes.cgroup_driver if teardown.spares(host) else None
    needs = containerd_config.Needs(
        pause_image=kubeadm_images(cluster, snapshot)["pause"],
        systemd_cgroups=(
            driver or dig(cluster.kubeadm, "KubeletConfiguration", "cgroupDriver") or cluster.cgroup_driver
        )
        != "cgroupfs",
        mirrors=cluster.mirrors.registries,
        restrict_oom_score=not host.system.may_lower_oom_score,  # As inside LXC; no pod would start otherwise.
    )
    return containerd_config.edited(host.files.get(CONTAINERD_CONFIG, ""), version, needs)


@task
def configure_crictl(host: HostFacts) -> Iterator[Change]:
    """Without an endpoint, crictl tries every runtime that it has heard of."""
    path = "/etc/crictl.yaml"
    text = host.files.get(path, "")
    if not re.search(r"(?m)^runtime-endpoint:.*/run/containerd/containerd\.sock", text):
        others = re.sub(r"(?m)^(runtime-endpoint:|image-endpoint:|---).*\n?", "", text)
        yield from ensure_file(host, path, f"runtime-endpoint: {CRI_SOCKET}\n{others}", backup=True)
