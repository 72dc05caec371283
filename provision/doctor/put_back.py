"""The changes that put one value back, and make its component read it."""

import json
import shlex
from collections.abc import Iterator
from dataclasses import replace

from provision.baseline.kubeconfigs import READERS
from provision.baseline.texts import patched
from provision.doctor import steps
from provision.doctor.case import Case, Machine
from provision.doctor.cause import FirstTry
from provision.facts.cluster import is_system
from provision.model.change import Change, WriteFile, backup_script
from provision.model.comparison import Difference, NewText, Patch, Phase, SettingSource
from provision.model.paths import KUBELET_CONFIG, STATIC_PODS
from provision.model.snapshot import CONTROL_PLANE_PODS

_POD_LABELS = {"coredns": "k8s-app=kube-dns", "kube-proxy": "k8s-app=kube-proxy"}


def put_back(case: Case, difference: Difference) -> Iterator[Change]:
    source = difference.source
    if difference.remedy is None:
        return
    if source.host:
        yield from _in_a_file(case.machines[source.host], difference)
        return
    yield _in_an_object(case, difference)
    if not source.name.startswith(("service/", "deployment/", "daemonset/")):  # Those take effect by themselves.
        yield from _restart(case, source)


def restart_alone(case: Case, source: SettingSource) -> Iterator[Change]:
    for change in _restart(case, source):
        summary = f"{change.summary}, and stop there if that is enough"
        yield FirstTry(**vars(replace(change, summary=summary, optional=True)))


def _restart(case: Case, source: SettingSource) -> Iterator[Change]:
    """The program that reads it."""
    if source.component in ("kubelet", "containerd"):
        yield steps.restart(case.machines[source.host], source.component)
    elif source.component in CONTROL_PLANE_PODS:
        yield steps.restart_static_pods(case.machines[source.host], source.component)
    elif label := _POD_LABELS.get(source.component):
        yield steps.delete_pods(case, "kube-system", "-l", label, summary=f"restart {source.component}")
    elif comparison := case.examination.comparison:
        names = [one.name for one in comparison.installed if one.component == source.component]
        own = (pod for pod in case.pods if is_system(pod.namespace) and (pod.workload or "").partition("/")[2] in names)
        yield from steps.recreate(case, own)


def _summary(difference: Difference) -> str:
    source, key, remedy = difference.source, difference.key, difference.remedy
    if not key:
        return f"mend that line of {source}" if source.text.strip() else f"make {source} again"
    if difference.expected_key:
        return f"rename `{key}` to `{difference.expected_key}` in {source}"
    if difference.expected is None and isinstance(remedy, Patch) and remedy.operations[0]["op"] == "add":
        return f"mount {difference.found} in {source}"
    if difference.expected is None:
        return f"take `{key}` out of {source}"
    return f"put `{key}` back{f' to {difference.expected}' if difference.expected else ''} in {source}"


def _new_text(difference: Difference) -> str:
    remedy = difference.remedy
    assert isinstance(remedy, NewText | Patch)
    return remedy.text if isinstance(remedy, NewText) else patched(difference.source, remedy)


def _in_a_file(machine: Machine, difference: Difference) -> Iterator[Change]:
    source, summary = difference.source, _summary(difference)
    if source.name in READERS and isinstance(difference.remedy, NewText):  # Its text holds a key, and stays there.
        yield steps.edit(machine, [source.name], f"s|^( *server: ).*|\\1{difference.expected}|", summary)
    elif isinstance(difference.remedy, Phase):
        yield _by_kubeadm(source.name, difference.remedy)
    else:
        is_new_secret = not source.text and source.name != KUBELET_CONFIG
        mode = 0o600 if is_new_secret else None
        yield WriteFile(source.name, _new_text(difference), mode=mode, backup=True, summary=summary)
    if source.component == "etcd" or not source.name.startswith(STATIC_PODS):
        yield from _restart(machine.case, source)
    elif not machine.case.cluster:  # The other static pods have crashed meanwhile, and would wait for minutes.
        yield steps.restart(machine, "kubelet")


def _by_kubeadm(path: str, phase: Phase) -> Change:
    """kubeadm leaves a file that exists alone. If it can make none, as without the CA's key, the old one returns."""
    stem, _, ending = path.rpartition(".")
    files = [path] if ending == "conf" else [f"{stem}.crt", f"{stem}.key"]
    each = f"for file in {shlex.join(files)}; do"
    script = (
        "\n".join(map(backup_script, files)) + f'\n{each} [ ! -e "$file" ] || mv "$file" "$file.old-$$"; done\n'
        f"kubeadm init phase {phase.words} --config /dev/stdin && status=0 || status=$?\n"
        f'{each} [ ! -e "$file.old-$$" ] || [ -e "$file" ] || mv "$file.old-$$" "$file"\nrm -f "$file.old-$$"; done\n'
        "exit $status"
    )
    return Change(script, f"have kubeadm make {' and '.join(files)} again", phase.config)


def _in_an_object(case: Case, difference: Difference) -> Change:
    source, remedy, summary = difference.source, difference.remedy, _summary(difference)
    if source.part:
        patch: object = [{"op": "add", "path": f"/data/{source.part}", "value": _new_text(difference)}]
    elif isinstance(remedy, Patch):
        patch = remedy.operations
    else:
        return steps.make_object(case, source.namespace, source.name, _new_text(difference), summary)
    # On standard input, which is never logged.
    script = (
        f"k patch -n {shlex.quote(source.namespace)} {shlex.quote(source.name)} --type json --patch-file /dev/stdin"
    )
    return steps.keeping_a_copy(case, source.namespace, source.name, script, summary, json.dumps(patch))
