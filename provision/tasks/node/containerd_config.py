"""Edit containerd's config: set what Kubernetes needs, and keep all else, comments too."""

import tomllib
from collections.abc import Mapping, MutableMapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from provision.model.documents import dig, merged
from provision.model.fields import split_credentials
from provision.model.paths import CNI_PROGRAMS
from provision.model.version import Version

_HOSTS_DIRECTORY = "/etc/containerd/certs.d"
_CRI = "io.containerd.grpc.v1.cri"
_RUNTIME, _IMAGES = "io.containerd.cri.v1.runtime", "io.containerd.cri.v1.images"
# A file with no version is in the first format, where plugins had short names.
_LONG_NAMES = {
    "cri": _CRI,
    "opt": "io.containerd.internal.v1.opt",
    "restart": "io.containerd.internal.v1.restart",
    "scheduler": "io.containerd.gc.v1.scheduler",
    "cgroups": "io.containerd.monitor.v1.cgroups",
    "linux": "io.containerd.runtime.v1.linux",
    "diff-service": "io.containerd.service.v1.diff-service",
    **{name: f"io.containerd.snapshotter.v1.{name}" for name in ("aufs", "btrfs", "devmapper", "overlayfs", "zfs")},
}


@dataclass(frozen=True)
class Needs:
    pause_image: str
    systemd_cgroups: bool
    mirrors: Mapping[str, str]
    restrict_oom_score: bool


def edited(text: str, containerd: Version, needs: Needs) -> str:
    """The same text, byte for byte, if it already meets the needs."""
    wanted = tomllib.loads(text)
    _edit(wanted, containerd, needs, hosts_directory(text))
    if wanted == tomllib.loads(text):
        return text
    with suppress(TOMLKitError, tomllib.TOMLDecodeError):
        document = tomlkit.parse(text)
        _edit(document, containerd, needs, hosts_directory(text))
        if tomllib.loads(with_comments := tomlkit.dumps(document)) == wanted:
            return with_comments
    return tomlkit.dumps(wanted)  # Some layouts, such as dotted keys, cannot be edited in place.


def _edit(config: Any, containerd: Version, needs: Needs, directory: str) -> None:
    if config.get("version", 1) < 2:
        _modernise(config, containerd)
    if disabled := config.get("disabled_plugins"):  # Docker's package ships with CRI turned off.
        _set(config, ("disabled_plugins",), [p for p in disabled if p not in ("cri", _CRI, _RUNTIME, _IMAGES)])
    runtime, images = _sections(config)
    name = dig(config, *runtime, "containerd", "default_runtime_name", default="runc")
    handler = (*runtime, "containerd", "runtimes", name)
    _set(config, (*handler, "runtime_type"), dig(config, *handler, "runtime_type", default="io.containerd.runc.v2"))
    _set(config, (*handler, "options", "SystemdCgroup"), needs.systemd_cgroups)
    dig(config, *runtime).pop("systemd_cgroup", None)  # The old spelling, which containerd now refuses.
    pause = ("sandbox_image",) if config["version"] == 2 else ("pinned_images", "sandbox")
    _set(config, (*images, *pause), needs.pause_image)
    if needs.restrict_oom_score:
        _set(config, (*runtime, "restrict_oom_score_adj"), True)
    # Debian points this at /usr/lib/cni, while every pod network installs into the default.
    if directories := dig(config, *runtime, "cni", "bin_dirs"):
        if dig(config, *runtime, "cni", "bin_dir"):  # It would overrule the list, or be refused beside it.
            _set(config, (*runtime, "cni", "bin_dir"), "")
        if CNI_PROGRAMS not in directories:
            _set(config, (*runtime, "cni", "bin_dirs"), [CNI_PROGRAMS, *directories])
    elif dig(config, *runtime, "cni", "bin_dir") or containerd.major < 2:  # There it is even built in.
        _set(config, (*runtime, "cni", "bin_dir"), CNI_PROGRAMS)
    if dig(config, *images, "registry", "mirrors"):  # containerd refuses inline mirrors together with a directory.
        for registry, url in needs.mirrors.items():
            endpoints = (*images, "registry", "mirrors", registry, "endpoint")
            _set(config, endpoints, list(dict.fromkeys([url, *dig(config, *endpoints, default=())])))
    elif needs.mirrors:
        # One directory: containerd 2.2 does not split the list that is its own default.
        _set(config, (*images, "registry", "config_path"), directory)


def hosts_directory(text: str) -> str:
    """Where this containerd looks for each registry's mirrors."""
    config = tomllib.loads(text)
    listed: str = dig(config, *_sections(config)[1], "registry", "config_path", default="")
    return listed.partition(":")[0] or _HOSTS_DIRECTORY


def with_mirror(hosts_toml: str, url: str) -> str:
    """A registry's hosts.toml with the mirror first, since they are tried in order."""
    config = tomllib.loads(hosts_toml)
    address, authorization = split_credentials(url)
    ours: dict[str, Any] = {"capabilities": ["pull", "resolve"]}
    if "/v2/" in f"{address}/":  # A path that has its own /v2, as a Harbor project's does, is used as it is.
        ours["override_path"] = True
    hosts = merged({address: ours}, config.get("host", {}))
    if authorization:
        hosts[address] = merged(hosts[address], {"header": {"authorization": authorization}})
    unchanged = list(hosts.items()) == list(config.get("host", {}).items())
    return hosts_toml if unchanged else tomlkit.dumps(config | {"host": hosts})


def without_mirror(hosts_toml: str, address: str) -> str:
    """Empty if nothing else is left."""
    config = tomlkit.parse(hosts_toml)
    del dig(config, "host")[address]
    return "" if config.unwrap() in ({}, {"host": {}}) else tomlkit.dumps(config)


def inline_mirrors(text: str) -> dict[str, list[str]]:
    """By registry, where the config lists them itself, in the old way."""
    config = tomllib.loads(text)
    mirrors = dig(config, *_sections(config)[1], "registry", "mirrors", default={})
    return {registry: settings.get("endpoint", []) for registry, settings in mirrors.items()}


def without_inline_mirror(text: str, registry: str, address: str) -> str:
    config = tomlkit.parse(text)
    others = [url for url in inline_mirrors(text)[registry] if split_credentials(url)[0] != address]
    _set(config, (*_sections(config)[1], "registry", "mirrors", registry, "endpoint"), others)
    return tomlkit.dumps(config)


def _sections(config: Mapping[str, Any]) -> tuple[tuple[str, str], tuple[str, str]]:
    """The tables for running containers and for images. The file's format decides, not the program's version."""
    if config.get("version", 1) <= 2:
        return ("plugins", _CRI), ("plugins", _CRI)
    return ("plugins", _RUNTIME), ("plugins", _IMAGES)


def _modernise(config: Any, containerd: Version) -> None:
    plugins = config.pop("plugins", {})
    config["version"] = 3 if containerd.major >= 2 and not plugins else 2
    if plugins:
        config["plugins"] = {_LONG_NAMES.get(name, name): settings for name, settings in plugins.items()}
    for key in ("disabled_plugins", "required_plugins"):
        if key in config:
            config[key] = [_LONG_NAMES.get(name, name) for name in config[key]]


def _set(table: MutableMapping[str, Any], path: tuple[str, ...], value: object) -> None:
    key, *rest = path
    if not rest:
        if table.get(key) != value:
            table[key] = value
    elif key in table:
        _set(table[key], tuple(rest), value)
    else:
        for part in reversed(rest):
            value = {part: value}
        table[key] = value
