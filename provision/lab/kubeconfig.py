"""The kubeconfig for this computer, and its context in the user's own."""

import os
from collections.abc import Iterable
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

import yaml

from provision.files.text import read_text, write_private
from provision.model.documents import Document, dig
from provision.model.errors import ClusterError, InputError
from provision.model.host_facts import Route
from provision.model.paths import ADMIN_CONF
from provision.remote.shell import Shell

_LISTS = ("clusters", "users", "contexts")


def local_kubeconfig(control_plane: Shell, gate: Shell | None, name: str, routes: Iterable[Route]) -> Document:
    """The cluster's admin.conf under the cluster's own name, so that it can sit beside other clusters.

    `gate` is the host that listens on the API's address, if that is one of the inventory's.
    """
    read = control_plane.run(f"[ ! -e {ADMIN_CONF} ] || cat {ADMIN_CONF}", log_as="read admin.conf")
    if not (admin := yaml.safe_load(read.stdout)):
        name = control_plane.name
        raise ClusterError(f"{name} has no {ADMIN_CONF}. `provision status` says what to do next.", [name])
    cluster, entry = admin["clusters"][0]["cluster"], f"provision-{name}"
    detour = _detour(cluster["server"], gate, routes) if gate else {}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": entry, "cluster": cluster | detour}],
        "users": [{"name": entry, "user": admin["users"][0]["user"]}],
        "contexts": [{"name": name, "context": {"cluster": entry, "user": entry}}],
        "current-context": name,
    }


def _detour(server: str, gate: Shell, routes: Iterable[Route]) -> Document:
    """Where this computer is not on the nodes' network, go by the address that SSH reached."""
    url = urlsplit(server)
    try:
        api, ssh = ip_address(url.hostname or ""), ip_address(gate.peer_address or "")
    except ValueError:
        return {}
    direct = any(route.network.prefixlen >= 8 and api in route.network for route in routes)
    if direct or ssh == api or ssh.is_loopback or ssh.version == 6:
        return {}
    return {"server": f"https://{ssh}:{url.port}", "tls-server-name": "kubernetes"}  # A name in every such certificate.


def user_kubeconfig_path() -> Path:
    """The file that kubectl would write to."""
    listed = [Path(entry).expanduser() for entry in os.environ.get("KUBECONFIG", "").split(os.pathsep) if entry]
    return next((path for path in listed if path.exists()), listed[0] if listed else Path.home() / ".kube" / "config")


def read_user_kubeconfig(path: Path) -> Document:
    try:
        config = yaml.safe_load(read_text(path)) if path.exists() else None
    except yaml.YAMLError:  # Its message would quote the file, which holds keys.
        raise InputError(f"{path} is not valid YAML, so no context can be merged into it.") from None
    config = {"apiVersion": "v1", "kind": "Config"} if config is None else config
    lists = [dig(config, key, default=[]) for key in _LISTS]
    if not (
        isinstance(config, dict) and all(isinstance(each, list) and all(dig(e, "name") for e in each) for each in lists)
    ):
        raise InputError(f"{path} is not a kubeconfig, so no context can be merged into it.")
    return config


def was_merged(path: Path, ours: Document) -> bool:
    """Whether an earlier merge put this same cluster there, so that a rebuild has made that entry stale."""
    try:
        clusters = dig(read_user_kubeconfig(path), "clusters", default=[])
    except InputError:
        return False
    (cluster,) = ours["clusters"]
    return any(
        (e["name"], dig(e, "cluster", "server")) == (cluster["name"], cluster["cluster"]["server"]) for e in clusters
    )


def merge_context(path: Path, ours: Document) -> str:
    """Add or update our cluster, user and context, and leave all else. Returns the context's name."""
    config = read_user_kubeconfig(path)
    (cluster,), (user,), (context,) = (ours[key] for key in _LISTS)
    contexts = {entry["name"]: entry for entry in config.get("contexts") or ()}
    name: str = context["name"]
    if name in contexts and dig(contexts[name], "context", "cluster") != cluster["name"]:
        name = cluster["name"]  # The plain name is taken by a context of the user's.
    kept = dig(contexts, name, "context", default={})  # Such as the namespace that they chose.
    updated = dict(config)
    for key, entry in zip(_LISTS, (cluster, user, {"name": name, "context": kept | context["context"]}), strict=True):
        updated[key] = list(({e["name"]: e for e in config.get(key) or ()} | {entry["name"]: entry}).values())
    updated["current-context"] = config.get("current-context") or name
    if updated != config:
        write_private(path, yaml.safe_dump(updated, sort_keys=False).encode())
    return name
