"""Certificates and kubeconfigs. They hold keys, so they are judged on their host, and only the verdict comes here."""

from collections.abc import Collection, Iterator
from pathlib import PurePosixPath

from provision.model.comparison import Difference, NewText, Phase, SettingSource
from provision.model.examination import Vitals
from provision.model.paths import ADMIN_CONF, KUBELET_CONF

KUBECONFIGS = {
    KUBELET_CONF: "kubelet",
    ADMIN_CONF: "kubectl",
    "/etc/kubernetes/controller-manager.conf": "kube-controller-manager",
    "/etc/kubernetes/scheduler.conf": "kube-scheduler",
}
"""With the component that reads each."""
_IRREPLACEABLE = ("ca", "front-proxy-ca", "etcd-ca", "sa")  # Everything else in the cluster rests on these.


def broken_certificates(host: str, verdicts: str, config: str) -> Iterator[Difference]:
    for path, _, flaw in (line.partition(" ") for line in verdicts.splitlines()):
        name = path.removeprefix("/etc/kubernetes/pki/").rpartition(".")[0].replace("/", "-")
        source = SettingSource("etcd" if name.startswith("etcd-") else "kube-apiserver", path, host)
        yield Difference(source, flaw=flaw, remedy=None if name in _IRREPLACEABLE else Phase(f"certs {name}", config))


def broken_kubeconfigs(
    host: str, verdicts: str, vitals: Vitals, servers: Collection[str], config: str
) -> Iterator[Difference]:
    """`servers` are the URLs at which this host may look for the API server, the usual one first."""
    flaws = {path: flaw for path, _, flaw in (line.partition(" ") for line in verdicts.splitlines())}
    for path, component in KUBECONFIGS.items():
        source, found = SettingSource(component, path, host), vitals.kubeconfigs.get(path)
        remedy = None if path == KUBELET_CONF else Phase(f"kubeconfig {PurePosixPath(path).stem}", config)
        if path in flaws:
            yield Difference(source, flaw=flaws[path], remedy=remedy)
        elif found and found.server not in servers:
            usual = next(iter(servers))
            yield Difference(source, "server", found.server, usual, is_standard=True, remedy=NewText(usual))
        elif found and vitals.authority and found.authority not in ("", vitals.authority):
            key = "certificate-authority-data"
            yield Difference(source, key, "another CA", "the cluster's", is_standard=True, remedy=remedy)
