"""Certificates. Their keys stay on their host, so they are judged there, and only the verdict comes here."""

from collections.abc import Iterator

from provision.model.comparison import Difference, Phase, SettingSource

_IRREPLACEABLE = ("ca", "front-proxy-ca", "etcd-ca", "sa")  # Everything else in the cluster rests on these.


def broken(host: str, verdicts: str, config: str) -> Iterator[Difference]:
    for path, _, flaw in (line.partition(" ") for line in verdicts.splitlines()):
        name = path.removeprefix("/etc/kubernetes/pki/").rpartition(".")[0].replace("/", "-")
        source = SettingSource("etcd" if name.startswith("etcd-") else "kube-apiserver", path, host)
        yield Difference(source, flaw=flaw, remedy=None if name in _IRREPLACEABLE else Phase(f"certs {name}", config))
