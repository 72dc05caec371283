"""What the kubelet and containerd are started with: their config files and their units."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import product

from provision.baseline import guards, texts, values
from provision.model.comparison import Difference, NewText, SettingSource
from provision.model.documents import Document, dig, merged
from provision.model.host_facts import HostFacts
from provision.model.paths import BOOTSTRAP_CONF, CONTAINERD_CONFIG, KUBELET_CONF, KUBELET_CONFIG
from provision.model.runtimes import SOCKETS
from provision.model.upstream import KUBEADM_DROP_IN

_KUBEADMS_DROP_IN = "/etc/systemd/system/kubelet.service.d/10-kubeadm.conf"  # It stands in for the package's.
_PACKAGE_FLAGS = {"--bootstrap-kubeconfig": BOOTSTRAP_CONF, "--kubeconfig": KUBELET_CONF, "--config": KUBELET_CONFIG}
# kubeadm gives these to each node. They have rules of their own, and their values are in many a log line.
_OWN_TO_A_NODE = ("--node-ip", "--hostname-override", "--pod-infra-container-image")
_ENDPOINT = "containerRuntimeEndpoint"
_FLAG = re.compile(r"""(--[\w-]+)(?:[= ](?!--)([^\s"']*))?""")
_START = re.compile(r"(?m)^[ \t]*ExecStart[ \t]*=[ \t]*(\S*)")
_READ_BY_THE_KUBELET = re.compile(r"(?m)^ *(?:\w+File|resolvConf): *[\"']?(/[^\s\"']+)")


def paths_named(host: HostFacts) -> list[str]:
    return _READ_BY_THE_KUBELET.findall(host.files.get(KUBELET_CONFIG, ""))


def kubelet_config(host: HostFacts, expected: Document, missing: Collection[str]) -> Iterator[Difference]:
    source = SettingSource("kubelet", KUBELET_CONFIG, host.name, text=host.files.get(KUBELET_CONFIG, ""))
    lacking = set(paths_named(host)) & set(missing)
    if texts.parsed_or_empty(source).get(_ENDPOINT):  # kubeadm sets it for each node, and not in the cluster's config.
        expected = expected | {_ENDPOINT: SOCKETS[host.kubernetes.runtime]}
    for difference in texts.differences(source, expected):
        if difference.key == _ENDPOINT and difference.found:
            difference = replace(difference, is_standard=False)  # Its owner may have moved the socket.
        if not _is_a_runtime(difference.found):
            yield replace(difference, flaw="does not exist") if difference.found in lacking else difference
        lacking.discard(difference.found)
    yield from (Difference(SettingSource("kubelet", path, host.name), flaw="is missing") for path in lacking)


def start_flaws(
    unit: str, host: str, files: Mapping[str, str], programs: Mapping[str, str], missing: Collection[str]
) -> Iterator[Difference]:
    """`files` are the unit and its drop-ins, in the order in which systemd reads them."""
    starts = _starts(files)
    for path, start in starts[-1:]:
        source, program = SettingSource(unit, path, host, text=start.string), start[1]
        if not program:
            yield Difference(source, flaw="ends with an empty `ExecStart`, which leaves the unit no program")
        elif any(before[1] for _, before in starts[-2:-1]):  # Only an empty one drops those before it.
            flaw = "gives the unit a second `ExecStart`, with no empty one before it"
            yield Difference(source, flaw=flaw, remedy=_with(start, f"ExecStart=\n{start[0]}"))
        elif (program in missing or re.match(r"[\w.]+/", program)) and unit in programs:
            remedy = _with(start, f"ExecStart={programs[unit]}")
            yield Difference(source, "ExecStart", program, programs[unit], flaw="does not exist", remedy=remedy)


def _starts(files: Mapping[str, str]) -> list[tuple[str, re.Match[str]]]:
    return [(path, start) for path, text in files.items() for start in _START.finditer(text)]


def kubelet_flags(host: str, files: Mapping[str, str], shown: str) -> Iterator[Difference]:
    """`shown` has the unit's command and its environment, as systemd has put them together."""
    yield from _lacking_flags(host, files, shown)
    for path, text in files.items():
        source = SettingSource("kubelet", path, host, text=text)
        for flag in _FLAG.finditer(text):
            name, value, expected = flag[1], flag[2] or "", _PACKAGE_FLAGS.get(flag[1])
            is_comment = text[: flag.start()].rpartition("\n")[2].lstrip().startswith("#")
            if not (is_comment or name in _OWN_TO_A_NODE or value == expected or _is_a_runtime(value)):
                remedy = _with(flag, f"{name}={expected}" if expected else "")
                yield Difference(
                    source, name, values.shown(name, value), expected, is_standard=bool(expected), remedy=remedy
                )


def _lacking_flags(host: str, files: Mapping[str, str], shown: str) -> Iterator[Difference]:
    if not (command := re.search(r"argv\[\]=([^;]*)", shown)):
        return
    assigned = re.findall(r"""(\w+)=["']?(--[^"'\n]*?)(?=["'\n]| \w+=|$)""", "\n".join([shown, *files.values()]))
    given = " ".join([command[1], *(flags for name, flags in assigned if re.search(rf"\$\{{?{name}\b", command[1]))])
    lacking = [flag for flag in ("--kubeconfig", "--config") if not re.search(rf"{flag}[= ]", given)]
    starts = [(path, start) for path, start in _starts(files) if start[1]]
    if lacking and not starts:
        source = SettingSource("kubelet", _KUBEADMS_DROP_IN, host)
        yield Difference(source, flaw="is missing", remedy=NewText(KUBEADM_DROP_IN))
    for flag, (path, start) in product(lacking, starts[-1:]):
        source, value = SettingSource("kubelet", path, host, text=start.string), _PACKAGE_FLAGS[flag]
        yield Difference(source, flag, None, value, is_standard=True, remedy=_with(start, f"{start[0]} {flag}={value}"))


def _is_a_runtime(socket: str | None) -> bool:
    return (socket or "").replace("/var/run/", "/run/") in SOCKETS.values()


def _with(piece: re.Match[str], new: str) -> NewText:
    return NewText(piece.string[: piece.start()] + new + piece.string[piece.end() :])


def containerd_config(host: HostFacts, defaults: str) -> Iterator[Difference]:
    """Every node's differs from the defaults, so none of its values is standard."""
    source = SettingSource("containerd", CONTAINERD_CONFIG, host.name, text=host.files.get(CONTAINERD_CONFIG, ""))
    if defaults and re.search(r"(?m)^\s*[^#\s]", source.text):
        expected, config = texts.parse(source, defaults), texts.parsed_or_empty(source)
        if config.get("version") == 2:
            expected = _as_version_2(expected)
        for difference in texts.differences(source, _only_as_in(expected, config)):
            if difference.found and difference.found.rstrip("/") == difference.expected:
                continue
            if difference.key != "version":
                remedy = None if difference.key in guards.CONTAINERDS_DATA else difference.remedy
                yield replace(difference, is_standard=False, remedy=remedy)
            elif config["version"] not in range(1, expected["version"]):  # An older one is fine.
                # The version decides which of the other keys count.
                tables, usual = (dig(document, "plugins", default={}) for document in (config, expected))
                fits = all(name in usual and set(table) <= set(usual[name]) for name, table in tables.items())
                yield replace(difference, flaw="containerd does not read", remedy=difference.remedy if fits else None)


def _as_version_2(defaults: Document) -> Document:
    """containerd 2 still reads such a config, and prints its defaults with the CRI plugin's table split in three."""
    runtime, images = (dig(defaults, "plugins", f"io.containerd.cri.v1.{part}") for part in ("runtime", "images"))
    if not (runtime and images):
        return defaults
    moved = {
        "sandbox_image": dig(images, "pinned_images", "sandbox"),
        "containerd": {"snapshotter": images["snapshotter"]},
    }
    return merged(defaults, {"plugins": {"io.containerd.grpc.v1.cri": merged(merged(runtime, images), moved)}})


def _only_as_in(defaults: Document, config: Document) -> Document:
    """The defaults for the keys that a config sets, with a table for each of its tables."""
    tables = {
        key: _only_as_in(defaults.get(key) or {}, value)
        for key, value in config.items()
        if isinstance(value, dict) and isinstance(defaults.get(key, {}), dict)
    }
    # containerd 1 takes a runtime's table in place of its own, and so loses the type unless that is repeated.
    return {key: defaults[key] for key in (*config, "runtime_type") if key in defaults} | tables
