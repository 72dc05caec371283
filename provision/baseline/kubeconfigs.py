"""Kubeconfigs. They hold keys, so only their outline and their host's verdict come here."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath

import yaml

from provision.facts.examiner import is_control_plane
from provision.facts.sections import read_sections
from provision.model.comparison import Difference, NewText, Phase, SettingSource
from provision.model.documents import Document
from provision.model.examination import Vitals
from provision.model.host_facts import HostFacts
from provision.model.paths import ADMIN_CONF, KUBELET_CONF
from provision.remote.shell import Shell

READERS = {
    KUBELET_CONF: "kubelet",
    ADMIN_CONF: "kubectl",
    "/etc/kubernetes/controller-manager.conf": "kube-controller-manager",
    "/etc/kubernetes/scheduler.conf": "kube-scheduler",
}
_FORMAT = {"apiVersion": "v1", "kind": "Config"}
_REFUSED = "is not accepted by the API server"
_OTHER_LOGINS = {"token", "tokenFile", "exec", "auth-provider", "username"}


def differences(
    shell: Shell, host: HostFacts, vitals: Vitals, servers: Collection[str], config: str
) -> Iterator[Difference]:
    """`servers` are the URLs at which this host may look for the API server, the usual one first."""
    paths = " ".join(READERS) if is_control_plane(host) else KUBELET_CONF
    seen = read_sections(
        shell, "kubeconfigs.sh", "check its kubeconfigs", package="baseline", KUBECONFIGS=paths, REFUSED=_REFUSED
    )
    verdicts = {path: verdict.strip() for path, verdict in seen.under("kubeconfig").items()}
    if len(verdicts) > 1 and set(verdicts.values()) == {_REFUSED}:  # Then it is the API server that trusts nobody.
        verdicts = dict.fromkeys(verdicts, "")
    for path, verdict in verdicts.items():
        source, found = SettingSource(READERS[path], path, host.name), vitals.kubeconfigs.get(path)
        remedy = None if path == KUBELET_CONF else Phase(f"kubeconfig {PurePosixPath(path).stem}", config)
        if flaw := first_flaw(source, seen.text(f"outline {path}"), verdict):
            yield replace(flaw, remedy=remedy)
        elif found and found.server not in servers:
            usual = next(iter(servers))
            yield Difference(source, "server", found.server, usual, is_standard=True, remedy=NewText(usual))
        elif found and vitals.authority and found.authority not in ("", vitals.authority):
            key = "certificate-authority-data"
            yield Difference(source, key, "another CA", "the cluster's", is_standard=True, remedy=remedy)


def first_flaw(source: SettingSource, outline: str, verdict: str) -> Difference | None:
    """The outline tells which key is wrong, but only in a file that is laid out as kubeadm's are."""
    with suppress(yaml.YAMLError, LookupError, TypeError, AttributeError, StopIteration):
        return next(_flaws(source, yaml.load(outline, yaml.BaseLoader)))
    return Difference(source, flaw=verdict) if verdict else None


def _flaws(source: SettingSource, config: Document) -> Iterator[Difference]:
    def lacks(key: str) -> Difference:
        return Difference(source, key, flaw="is missing")

    for key, usual in _FORMAT.items():
        if config.get(key, usual) != usual:
            yield Difference(source, key, config[key], usual, flaw="is no format of a kubeconfig")
    chosen: dict[str, Document] = {}
    for kind, key in (("context", "current-context"), ("cluster", "cluster"), ("user", "user")):
        entries = {entry.get("name"): entry[kind] or {} for entry in config[f"{kind}s"]}
        if (name := chosen.get("context", config).get(key)) not in entries:
            names = ", ".join(filter(None, entries)) or "they have none"
            yield Difference(source, key, name, flaw=f"is the `name` of none of its {kind}s: {names}")
            return
        chosen[kind] = entries[name]
    cluster, user = chosen["cluster"], chosen["user"]
    if "server" not in cluster:
        yield lacks("server")
    needed = {} if "insecure-skip-tls-verify" in cluster else {"certificate-authority": cluster}
    needed |= {} if _OTHER_LOGINS & set(user) else {"client-certificate": user, "client-key": user}
    for stem, part in needed.items():
        keys = [key for key in (f"{stem}-data", stem) if key in part]
        if not keys:
            has_files = part is user and source.name == KUBELET_CONF
            yield lacks(stem if has_files else f"{stem}-data")
        elif part[keys[0]] == "unreadable":
            yield Difference(source, keys[0], "", flaw="names no file" if keys[0] == stem else "is damaged")
