"""Upstream's release files: for a Linux with neither apt nor dnf, and for packages that cannot be verified."""

import shlex
from collections.abc import Collection, Iterator, Sequence

from provision.model import upstream
from provision.model.change import Change, backup_script, ensure_file
from provision.model.paths import CNI_PROGRAMS, CRIO_BUNDLE_MARK, KUBELET_DROP_IN
from provision.model.runtimes import Runtime
from provision.model.scripts import write
from provision.model.spec import Release
from provision.model.upstream import KUBEADM_DROP_IN, Site
from provision.tasks.node.distributions import base
from provision.tasks.node.distributions.base import KUBERNETES, PLUGINS, Distribution
from provision.tasks.node.downloads import PROGRAMS_FOLDER, Download, downloading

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
_RUN_INSTALLER = 'run_installer() { rm -rf bundle; unpack bundle 1 "$1"; (cd bundle; ./install); rm -r bundle; }'
_CONTAINERD_UNIT_FILE = "/etc/systemd/system/containerd.service"
_KUBELET_UNIT_FILE = "/etc/systemd/system/kubelet.service"
_WRITE_KUBELET_UNITS = "\n".join(
    [
        backup_script(_KUBELET_UNIT_FILE),
        write(_KUBELET_UNIT_FILE, _KUBELET_UNIT),
        write(KUBELET_DROP_IN, KUBEADM_DROP_IN),
        "systemctl daemon-reload",
    ]
)


class Binaries(Distribution):
    def install(self, *packages: str) -> Change:
        """Only the user can, so this sees that they have."""
        advice = f"provision installs no packages on {self.host.system.description}. Install it, and run this again."
        script = "\n".join(f"command -v {shlex.quote(name)}" for name in packages)
        return Change(script, f"find {', '.join(packages)}", unless=script, advice=advice)

    def install_runtime(self, release: Release, runtime: Runtime) -> Iterator[Change]:
        host = self.host
        if runtime != "containerd":
            return
        if missing := [name for name in ("containerd", "runc") if name not in host.programs]:
            yield self.install_containerd(release, missing)
        elif not host.service("containerd").exists:
            yield from ensure_file(host, _CONTAINERD_UNIT_FILE, _CONTAINERD_UNIT)

    def install_containerd(self, release: Release, programs: Sequence[str]) -> Change:
        architecture = self.host.system.architecture
        files = {
            "containerd": Download.archive(upstream.containerd(architecture), PROGRAMS_FOLDER, strip=1),
            "runc": Download.program(upstream.runc(architecture), "runc"),
        }
        unit = "" if self.host.service("containerd").exists else write(_CONTAINERD_UNIT_FILE, _CONTAINERD_UNIT)
        downloads = [files[name] for name in programs]
        return downloading(f"install {', '.join(programs)}", release.mirrors, downloads, before_installing=unit)

    def install_crio(self, release: Release, fetch_only: bool) -> Change:
        bundle = Download(upstream.crio("$tag", self.host.system.architecture), "run_installer")
        tag: tuple[Site, str] = "cri_o_binaries", upstream.latest_crio(release.kubernetes)
        before = f"{_RUN_INSTALLER}\ninstall -D -m 644 /dev/null {CRIO_BUNDLE_MARK}"
        return downloading(base.crio_summary(release, fetch_only), release.mirrors, [bundle], tag, before, fetch_only)

    def install_kubernetes(self, release: Release, names: Sequence[str] = (), fetch_only: bool = False) -> Change:
        version, architecture = release.kubernetes, self.host.system.architecture
        downloads = [Download.program(upstream.kubernetes(n, "$tag", architecture), n) for n in names or KUBERNETES]
        if not names:
            downloads += self._missing_plugins()
        if not names and "crictl" not in self.host.programs:  # As with packages, a mirror may lack it.
            downloads.append(Download.archive(upstream.crictl(version, architecture), PROGRAMS_FOLDER, optional=True))
        latest: tuple[Site, str] = "binaries", upstream.latest_kubernetes(version)
        tag = latest if version.patch is None else f"v{version}"
        # The units come first, since the drop-in is what shows that this node has release files.
        units = "" if self._has_kubelet_units else _WRITE_KUBELET_UNITS
        return downloading(base.summary(release, names, fetch_only), release.mirrors, downloads, tag, units, fetch_only)

    def settle_kubernetes(self, release: Release, installed: Collection[str]) -> Iterator[Change]:
        """For programs that were there already."""
        if installed:
            return
        if plugins := self._missing_plugins():
            yield downloading("install the CNI plugins", release.mirrors, plugins)
        if not self.host.service("kubelet").exists:
            yield Change(_WRITE_KUBELET_UNITS, "write the kubelet's units")

    @property
    def lacks_kubernetes_helpers(self) -> bool:
        return False  # The CNI plugins can be had apart, so its own programs stay.

    @property
    def _has_kubelet_units(self) -> bool:
        return self.host.has_release_files and self.host.service("kubelet").exists

    def _missing_plugins(self) -> list[Download]:
        plugins = Download.archive(upstream.cni_plugins(self.host.system.architecture), CNI_PROGRAMS)
        return [] if set(self.host.cni_plugins) >= PLUGINS else [plugins]
