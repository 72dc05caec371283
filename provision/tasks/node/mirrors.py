"""Take a registry's mirror off a node once the inventory no longer has it, if provision put it there."""

import json
import tomllib
from collections.abc import Iterator, Mapping

from provision.engine.task import task
from provision.files.package import script_in
from provision.model.change import Change, Run, WriteFile, predict_file
from provision.model.fields import split_credentials
from provision.model.host_facts import HostFacts
from provision.model.paths import APPLIED_MIRRORS, CONTAINERD_CONFIG, DOCKER_CONFIG
from provision.model.records import AppliedMirrors, MirrorEntry
from provision.model.spec import ClusterSpec, NodeSpec
from provision.tasks.node import containerd_config, docker_config


@task
def retire_mirrors(host: HostFacts, node: NodeSpec, cluster: ClusterSpec) -> Iterator[Change]:
    """A note on the node says which mirrors come from the inventory, so that your own are never taken off."""
    record = AppliedMirrors.read(host.files.get(APPLIED_MIRRORS, "")) or AppliedMirrors()
    wanted = dict(_entries(host, node, cluster.mirrors.registries))
    files = dict(host.files)
    for entry in record.entries:
        if entry not in wanted and _is_there(entry, files):
            files[entry.file] = _without(entry, files[entry.file])
    for path in (path for path in files if files[path] != host.files[path]):
        yield from _rewrite(host, path, files[path])
    ours = tuple(
        entry
        for entry, as_written in wanted.items()
        if entry in record.entries or not _is_there(entry, files) or files[entry.file] == as_written
    )
    if set(ours) != set(record.entries):
        text, summary = AppliedMirrors(entries=ours).text, "note which mirrors it has"
        yield WriteFile(APPLIED_MIRRORS, text, summary=summary, compare=False, by_hand="", outdates="nothing")


def _entries(host: HostFacts, node: NodeSpec, mirrors: Mapping[str, str]) -> Iterator[tuple[MirrorEntry, str | None]]:
    """Each with its file's text, where provision writes that whole. CRI-O's are in a file that is provision's alone."""
    config = host.files.get(CONTAINERD_CONFIG, "")
    if node.runtime == "docker":
        for key, values in docker_config.mirror_settings(mirrors).items():
            yield from ((MirrorEntry(file=DOCKER_CONFIG, key=key, value=value), None) for value in values)
    for registry, url in mirrors.items() if node.runtime == "containerd" else ():
        address, login = split_credentials(url)
        path = f"{containerd_config.hosts_directory(config)}/{registry}/hosts.toml"
        entry = MirrorEntry(file=path, key=registry, value=address, has_login=bool(login))
        yield entry, containerd_config.with_mirror("", url)
        if containerd_config.inline_mirrors(config):
            yield entry.model_copy(update={"file": CONTAINERD_CONFIG}), None


def _is_there(entry: MirrorEntry, files: Mapping[str, str]) -> bool:
    text = files.get(entry.file, "")
    if entry.file == DOCKER_CONFIG:
        return entry.value in json.loads(text.strip() or "{}").get(entry.key, ())
    if entry.file == CONTAINERD_CONFIG:
        urls = containerd_config.inline_mirrors(text).get(entry.key, ())
        return any(split_credentials(url)[0] == entry.value for url in urls)
    return entry.value in tomllib.loads(text).get("host", {})


def _without(entry: MirrorEntry, text: str) -> str:
    if entry.file == DOCKER_CONFIG:
        return docker_config.without(text, entry.key, entry.value)
    if entry.file == CONTAINERD_CONFIG:
        return containerd_config.without_inline_mirror(text, entry.key, entry.value)
    return containerd_config.without_mirror(text, entry.value)


def _rewrite(host: HostFacts, path: str, text: str) -> Iterator[Change]:
    summary = f"take a mirror out of {path}"
    change = WriteFile(path, text, backup=True, summary=summary) if text else Run("rm", path, summary=summary)
    yield Change(change.script, summary, change.stdin, by_hand=change.by_hand, predict=predict_file(host, path, text))
    if path == DOCKER_CONFIG and host.service("docker").active:
        yield Change(script_in("tasks.node", "restart_docker.sh"), "restart docker")
    elif path == CONTAINERD_CONFIG and host.service("containerd").active:
        yield Run("systemctl", "restart", "containerd")
