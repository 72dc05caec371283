"""The control plane's manifests: their values, and the files and flags that they refer to."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath

from provision.baseline import guards, texts, values
from provision.model.comparison import Difference, Patch, SettingSource
from provision.model.documents import Document, dig
from provision.model.examination import Vitals
from provision.model.host_facts import HostFacts
from provision.model.paths import STATIC_PODS
from provision.model.snapshot import CONTROL_PLANE_PODS

_READS_A_FILE = re.compile(r"(--[\w-]*(?:file|config|certificate|key))=(/[^,]*).*")
_ETCD = "--etcd-servers"
_URL = re.compile(r"https?://[\w.:\[\]-]+")
_NOT_MOUNTED = "is not mounted in the pod"


def sources(host: HostFacts) -> list[SettingSource]:
    paths = {name: f"{STATIC_PODS}/{name}.yaml" for name in CONTROL_PLANE_PODS}
    return [SettingSource(name, path, host.name, text=host.files.get(path, "")) for name, path in paths.items()]


def paths_named(pod: Document) -> list[str]:
    return [path for path, _ in _files_read(pod).values()]


def etcd_servers(pod: Document) -> list[str]:
    flags = (word.partition("=") for word in _command(pod))
    return [url for flag, _, urls in flags if flag == _ETCD for url in urls.split(",") if _URL.fullmatch(url)]


def _server_flaws(pod: Document, vitals: Vitals, dead: Mapping[str, str]) -> dict[str, str]:
    """An etcd of its own that is down is the cause itself, whatever address leads to it."""
    reasons = [dead.get(url, "") for url in etcd_servers(pod)]
    is_etcd_down = "etcd" in vitals.static_pods and "etcd" not in vitals.processes
    return {_ETCD: reasons[0]} if reasons and all(reasons) and not is_etcd_down else {}


def _files_read(pod: Document) -> dict[str, tuple[str, bool]]:
    """By flag: the file as the host names it, and whether it is mounted."""
    files = {}
    with suppress(LookupError, TypeError, AttributeError):  # The comparison names what is amiss in such a pod.
        volumes = {volume["name"]: dig(volume, "hostPath", "path") for volume in pod["spec"].get("volumes", ())}
        mounts = {m["mountPath"]: volumes.get(m["name"]) for m in pod["spec"]["containers"][0].get("volumeMounts", ())}
        for flag in filter(None, map(_READS_A_FILE.fullmatch, _command(pod))):
            path = PurePosixPath(flag[2])
            inside = max((inside for inside in mounts if path.is_relative_to(inside)), default="")
            outside = mounts.get(inside)
            files[flag[1]] = (str(outside / path.relative_to(inside)), True) if outside else (flag[2], False)
    return files


def differences(
    source: SettingSource, expected: Document, vitals: Vitals, missing: Collection[str], dead: Mapping[str, str]
) -> Iterator[Difference]:
    """`dead` says of some URLs why they cannot work."""
    found = texts.parsed_or_empty(source)
    log = "\n".join(line for name, lines in vitals.logs.items() if name.startswith(source.component) for line in lines)
    refused = {f"--{name}" for name in re.findall(r"(?:unknown flag|provided but not defined): -+([\w-]+)", log)}
    flaws = _file_flaws(found, missing) | dict.fromkeys(refused, f"{source.component} does not accept")
    flaws |= _server_flaws(found, vitals, dead)
    for difference in texts.differences(source, expected):
        flaw = flaws.pop(difference.key, difference.flaw) if difference.found is not None else difference.flaw
        lacks_an_image = difference.key == "image" and difference.found is None
        yield _safely(replace(difference, flaw="is missing" if lacks_an_image else flaw))
    # The cluster's config may hold the mistake too.
    inherited = refused | set(_file_flaws(expected, missing)) | set(_server_flaws(expected, vitals, dead))
    for position, word in enumerate(_command(found)):
        flag, _, value = word.partition("=")
        if flag in flaws and flag in inherited:
            drop = Patch(({"op": "remove", "path": f"/spec/containers/0/command/{position}"},))
            remedy = drop if flag in refused else None
            yield _safely(Difference(source, flag, values.shown(flag, value), flaw=flaws[flag], remedy=remedy))


def _safely(difference: Difference) -> Difference:
    """Some values must not go back to kubeadm's, even if the cluster would then start."""
    if difference.flaw == _NOT_MOUNTED and difference.expected is None:
        name, path = difference.key.lstrip("-"), difference.found
        mount, volume = {"name": name, "mountPath": path, "readOnly": True}, {"name": name, "hostPath": {"path": path}}
        places = {"/spec/containers/0/volumeMounts/0": mount, "/spec/volumes/0": volume}
        return replace(difference, remedy=Patch(tuple({"op": "add", "path": p, "value": v} for p, v in places.items())))
    if guards.ETCDS_DATA.match(difference.key):
        return replace(difference, is_standard=False, remedy=None)
    if set((difference.expected or "").split(",")) < set((difference.found or "").split(",")):  # A list has grown.
        remedy = None if difference.key == "--authorization-mode" else difference.remedy
        return replace(difference, is_standard=False, remedy=remedy)
    would_go = difference.expected is None and "accept" not in difference.flaw
    return replace(difference, remedy=None) if would_go and guards.ACCESS_CONFIGS.match(difference.key) else difference


def fitted_to_the_data(difference: Difference, expected: Document, data: Sequence[str]) -> Difference:
    """A lost manifest may have said where etcd's data lies, or how to read it. kubeadm's would not.

    `data` has the folder that etcd wrote to last, and the word "encrypted" if Secrets are.
    """
    if difference.source.text.strip() or not data:
        return difference
    component, folders = difference.source.component, (v["hostPath"]["path"] for v in expected["spec"]["volumes"])
    if component == "etcd" and data[0] not in folders:
        return replace(difference, flaw=f"{difference.flaw}, and etcd's newest data is in {data[0]}", remedy=None)
    if component == "kube-apiserver" and "encrypted" in data and "--encryption-" not in " ".join(_command(expected)):
        return replace(difference, flaw=f"{difference.flaw}, and with it the flag that decrypts Secrets", remedy=None)
    return difference


def _command(pod: Document) -> list[str]:
    with suppress(LookupError, TypeError):
        return [str(word) for word in pod["spec"]["containers"][0]["command"]]
    return []


def _file_flaws(pod: Document, missing: Collection[str]) -> dict[str, str]:
    files = _files_read(pod).items()
    unmounted = {flag: _NOT_MOUNTED for flag, (_, is_mounted) in files if not is_mounted}
    return unmounted | {flag: "does not exist" for flag, (path, _) in files if path in missing}
