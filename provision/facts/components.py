"""The settings that containerd, the kubelet and the static pods run with. Only those that rules read are kept."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import product
from pathlib import PurePosixPath

import yaml

from provision.facts.sections import Sections
from provision.model.documents import Document, dig
from provision.model.examination import Containerd, Kubelet, StaticPod
from provision.model.host_facts import HostFacts
from provision.model.paths import CNI_PROGRAMS, KUBELET_CONFIG, STATIC_PODS

# Each flag, with its key in the kubelet's config file if it has one.
_KUBELET_SETTINGS = {
    "cgroup-driver": "cgroupDriver",
    "container-runtime-endpoint": "containerRuntimeEndpoint",
    "eviction-hard": "evictionHard",
    "fail-cgroupv1": "failCgroupV1",
    "fail-swap-on": "failSwapOn",
    "hostname-override": "",
    "node-ip": "",
    "resolv-conf": "resolvConf",
}
_STATIC_POD_FLAGS = (
    "allocate-node-cidrs",
    "initial-cluster",
    "leader-elect",
    "leader-elect-lease-duration",
    "quota-backend-bytes",
)


def parse_containerd(sections: Sections) -> Containerd | None:
    try:
        config = tomllib.loads(sections.text("containerd_settings"))
    except tomllib.TOMLDecodeError:
        return None
    if not config:
        return None
    old = dig(config, "plugins", "io.containerd.grpc.v1.cri", default={})
    runtime = dig(config, "plugins", "io.containerd.cri.v1.runtime", default=old)
    images = dig(config, "plugins", "io.containerd.cri.v1.images", default={})
    handler = dig(runtime, "containerd", "default_runtime_name", default="runc")
    single = dig(runtime, "cni", "bin_dir")  # containerd 2.1 has a list too, which this older key overrules.
    directories = [single] if single else dig(runtime, "cni", "bin_dirs") or [CNI_PROGRAMS]
    plugins = sections.rows("containerd_plugins")  # None, while it is not running.
    is_loaded = not plugins or any(row[1:2] == ["cri"] and row[-1] == "ok" for row in plugins)
    return Containerd(
        serves_cri=is_loaded and not any(re.search(r"\bcri\b", name) for name in config.get("disabled_plugins", ())),
        systemd_cgroups=dig(runtime, "containerd", "runtimes", handler, "options", "SystemdCgroup") is True,
        sandbox_image=dig(images, "pinned_images", "sandbox") or old.get("sandbox_image", ""),
        plugin_directories=tuple(directories),
    )


def parse_kubelet(sections: Sections, host: HostFacts, flag_files: Mapping[str, str]) -> Kubelet:
    config = _document(host.files.get(KUBELET_CONFIG, ""))
    # Drop-ins come first on its command line, and the extra arguments last, where they win.
    ordered = sorted(flag_files, key=lambda path: (not path.endswith(".conf"), path.startswith("/etc/")))
    flags = _flags(line for path in ordered for line in flag_files[path].splitlines())
    settings = {flag: flags.get(flag, config.get(key)) for flag, key in _KUBELET_SETTINGS.items()}
    unknown = tuple(flag.removeprefix("--") for flag in sections.text("unknown_flags").split())
    in_the_config = {flag: f"`{key}` in {KUBELET_CONFIG}" for flag, key in _KUBELET_SETTINGS.items() if key}
    given = product((*settings, *unknown), ordered)
    as_flags = {flag: f"`--{flag}` in {path}" for flag, path in given if _has_flag(flag_files[path], flag)}
    return Kubelet(
        settings={flag: _as_flag(value) for flag, value in settings.items() if value is not None},
        unknown_flags=unknown,
        resolvers=tuple(sections.text("kubelet_resolvers").split()),
        places=in_the_config | as_flags,
    )


def parse_static_pods(host: HostFacts) -> dict[str, StaticPod]:
    pods = {}
    for path, text in host.files.items():
        if path.startswith(f"{STATIC_PODS}/"):
            with suppress(LookupError, TypeError, AttributeError):  # The kubelet cannot read that one either.
                container = _document(text)["spec"]["containers"][0]
                flags = _flags(map(str, container.get("command", ())))
                variables = {entry["name"]: str(entry.get("value", "")) for entry in container.get("env", ())}
                kept = {flag: flags[flag] for flag in _STATIC_POD_FLAGS if flag in flags}
                pods[PurePosixPath(path).stem] = StaticPod(kept, proxy_variables(variables))
    return pods


def proxy_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """Without credentials. Go reads the upper-case name first."""
    names = ("https_proxy", "no_proxy")
    values = {name: value for name in names if (value := environment.get(name.upper()) or environment.get(name))}
    return {name: re.sub(r"^(\w+://)?.*@", r"\1***@", value) for name, value in values.items()}


def _flags(lines: Iterable[str]) -> dict[str, str]:
    used = (line for line in lines if not line.lstrip().startswith("#"))
    return {name: value for line in used for name, value in re.findall(r"--([\w-]+)[= ](?!--)([^\s\"']+)", line)}


def _has_flag(text: str, flag: str) -> bool:
    return bool(re.search(rf"(?m)^[^#\n]*--{re.escape(flag)}(?![\w-])", text))


def _as_flag(value: object) -> str:
    if isinstance(value, dict):
        return ",".join(f"{signal}<{limit}" for signal, limit in value.items())
    return str(value).lower() if isinstance(value, bool) else str(value)


def _document(text: str) -> Document:
    with suppress(Exception):  # For an odd value, such as the date 2026-13-45, PyYAML raises almost anything.
        if isinstance(document := yaml.safe_load(text), dict):
            return document
    return {}
