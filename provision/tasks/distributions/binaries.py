"""Any other Linux with systemd. It keeps what it has, and gets the rest from upstream's releases."""

import shlex
from collections.abc import Collection, Iterator, Sequence

from provision.model import releases
from provision.model.change import Change, Run
from provision.model.paths import CNI_PROGRAMS
from provision.model.runtimes import Runtime
from provision.model.spec import ClusterSpec
from provision.tasks.distributions import base
from provision.tasks.distributions.base import KUBERNETES, PLUGINS, Distribution
from provision.tasks.downloads import PROGRAMS, Download, downloading
from provision.tasks.files import ensure_file

# The units name programs without a folder, so that systemd finds them wherever the shell does.
_CONTAINERD_UNIT = """\
[Unit]
Description=containerd
After=network.target

[Service]
Type=notify
ExecStart=containerd
Restart=always
RestartSec=5
# Containers keep their own cgroups, and outlive a restart.
Delegate=yes
KillMode=process
TasksMax=infinity
OOMScoreAdjust=-999

[Install]
WantedBy=multi-user.target
"""
_KUBELET_UNIT = """\
[Unit]
Description=The Kubernetes node agent
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0

[Service]
ExecStart=kubelet
Restart=always
RestartSec=10

[Install]
WantedBy=multi-user.target
"""
_KUBEADM_DROP_IN = """\
[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
EnvironmentFile=-/etc/sysconfig/kubelet
ExecStart=
ExecStart=kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf \\
    --kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml \\
    $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
"""
_UNITS = "/etc/systemd/system"


class Binaries(Distribution):
    def install(self, *packages: str) -> Change:
        """Only the user can, so this sees that they have."""
        advice = f"provision installs no packages on {self.host.system.description}. Install it, and run this again."
        script = "\n".join(f"command -v {shlex.quote(name)}" for name in packages)
        return Change(script, f"find {', '.join(packages)}", unless=script, advice=advice)

    def install_runtime(self, cluster: ClusterSpec, runtime: Runtime) -> Iterator[Change]:
        host, architecture = self.host, self.host.system.architecture
        missing = {}
        if runtime == "containerd" and "containerd" not in host.programs:
            missing["containerd"] = Download.archive(releases.containerd(architecture), PROGRAMS, strip=1)
        if runtime == "containerd" and "runc" not in host.programs:
            missing["runc"] = Download.program(releases.runc(architecture), "runc")
        if not set(host.cni_plugins) >= PLUGINS:
            missing["the CNI plugins"] = Download.archive(releases.cni_plugins(architecture), CNI_PROGRAMS)
        if missing:
            yield downloading(f"install {', '.join(missing)}", cluster.mirrors, missing.values())
        if runtime == "containerd" and not host.service("containerd").exists:
            yield from ensure_file(host, f"{_UNITS}/containerd.service", _CONTAINERD_UNIT)

    def install_kubernetes(self, cluster: ClusterSpec, names: Sequence[str] = (), fetch_only: bool = False) -> Change:
        version, architecture = cluster.kubernetes, self.host.system.architecture
        downloads = [Download.program(releases.kubernetes(n, "$tag", architecture), n) for n in names or KUBERNETES]
        if not names and "crictl" not in self.host.programs:  # As with packages, a mirror may lack it.
            downloads.append(Download.archive(releases.crictl(version, architecture), PROGRAMS, optional=True))
        tag = f"$(newest {releases.latest_patch(version)})" if version.patch is None else f"v{version}"
        summary = base.summary(cluster, names, fetch_only)
        return downloading(summary, cluster.mirrors, downloads, first=f"tag={tag}", fetch_only=fetch_only)

    def settle_kubernetes(self, installed: Collection[str]) -> Iterator[Change]:
        host = self.host
        if "kubelet" in installed or not host.service("kubelet").exists:
            changes = [
                *ensure_file(host, f"{_UNITS}/kubelet.service", _KUBELET_UNIT, backup=True),
                # After the distribution's own drop-ins, which would start its own kubelet.
                *ensure_file(host, f"{_UNITS}/kubelet.service.d/zz-provision.conf", _KUBEADM_DROP_IN),
            ]
            yield from [*changes, Run("systemctl", "daemon-reload")] if changes else ()

    @property
    def lacks_kubernetes_helpers(self) -> bool:
        return False  # Here the CNI plugins come with the runtime.
