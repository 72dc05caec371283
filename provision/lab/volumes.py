"""The volumes' part in a save and a restore."""

import math
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from provision.addons.local_path import FOLDER, Volume, observe_volumes
from provision.decide.capacity import kubelet_reserve
from provision.lab.session import Session
from provision.model.errors import InputError
from provision.model.paths import SAVES
from provision.model.records import Save
from provision.model.snapshot import Snapshot
from provision.model.spec import Teardown
from provision.remote.fleet import in_parallel
from provision.remote.shell import Shell
from provision.tasks.cluster.saves import VOLUMES_FILE

_MEASURE = """\
place={saves}; while [ ! -e $place ]; do place=${{place%/*}}; done
printf '%s\\t%s\\0' "$(df -k --output=avail $place | tail -n 1)" "$(stat -L -c %m $place)"
for path in {places}; do [ ! -e "$path" ] || du -0 -skx "$path" || true; done"""


def with_volumes(session: Session, snapshot: Snapshot, teardown: Teardown) -> Teardown:
    """Its save holds the storage add-on's volumes too. Every node must have room for that, and for its restore."""
    save, restore = teardown.save, teardown.restore
    volumes = observe_volumes(session.observer.kubectl) if snapshot.cluster else []
    elsewhere = [volume for volume in volumes if not _is_among(volume, [FOLDER])]

    def folders_to_save(name: str) -> tuple[str, tuple[str, ...]]:
        host, shell = snapshot.hosts[name], session.fleet[name]
        own = [volume.folder for volume in elsewhere if volume.folder and volume.node == host.kubernetes.node_name]
        replaced = restore.nodes[name].volumes if restore else ()
        archive = f"{SAVES}/{restore.name}/{VOLUMES_FILE}" if restore else ""
        room = _measure_room(shell, [f"{FOLDER}/*", *map(shlex.quote, [*own, *replaced, archive])])
        copied = [path for path in room.sizes_mb if path != archive] if save and name in save.nodes else []
        growth = room.sizes_mb.get(archive, 0) - sum(room.sizes_mb.get(path, 0) for path in replaced)
        needed = math.ceil(sum(room.sizes_mb[path] for path in copied) + max(growth, 0))
        if needed and room.free_mb < needed + (reserve := kubelet_reserve(host, room.mount)):
            raise InputError(
                f"{name}: {room.mount} has {room.free_mb} MB free, and needs {needed + reserve} MB: "
                f"{needed} for a copy of the volumes, and {reserve} below which the kubelet evicts pods. "
                f"Free that much, by deleting old saves in {SAVES} perhaps.",
                [name],
            )
        return name, tuple(copied)

    folders = dict(in_parallel(folders_to_save, [host.name for host in session.inventory.nodes]))
    if not save:
        return teardown
    nodes = {name: node.model_copy(update={"volumes": folders[name]}) for name, node in save.nodes.items()}
    return replace(teardown, save=save.model_copy(update={"nodes": nodes}))


def volumes_on_disk(session: Session, save: Save) -> dict[str, list[str]]:
    """The folders that have files, by host. A restored pod makes a missing one afresh, so this is asked before."""

    def listed(name: str) -> tuple[str, list[str]]:
        places = f"{FOLDER}/* {shlex.join(save.nodes[name].volumes)}"
        return name, session.fleet[name].run(f"find {places} -maxdepth 0 ! -empty", check=False).text.splitlines()

    return dict(in_parallel(listed, save.nodes))


def warn_of_volumes(session: Session, restored: Save, on_disk: Mapping[str, Sequence[str]]) -> None:
    """Name each volume of the restored cluster whose contents the save does not hold."""
    hosts = {host.kubernetes.node_name: host.name for host in session.observer.hosts().values()}
    for volume in observe_volumes(session.observer.kubectl):
        places = [name for name in restored.nodes if volume.node is None or hosts.get(volume.node) == name]
        if not any(_is_among(volume, restored.nodes[name].volumes) for name in places):
            is_gone = _is_among(volume, [FOLDER]) and not any(_is_among(volume, on_disk[name]) for name in places)
            claim = f" (claim {volume.claim})" if volume.claim else ""
            state = "Its files are gone, so it starts empty." if is_gone else "It has what it had before the restore."
            missing = f"The save does not hold the contents of the volume {volume.name}{claim}."
            session.reporter.note(f"{missing} {state}", warning=True)


def _is_among(volume: Volume, folders: Iterable[str]) -> bool:
    return any(f"{volume.folder}/".startswith(f"{folder}/") for folder in folders)


@dataclass(frozen=True)
class Room:
    mount: str
    """Of the file system that holds the saves."""
    free_mb: int
    sizes_mb: Mapping[str, float]
    """Of the paths that exist."""


def _measure_room(shell: Shell, places: Sequence[str]) -> Room:
    """`places` are words of the shell."""
    script = _MEASURE.format(saves=SAVES, places=" ".join(places))
    output = shell.run(script, timeout=3600, log_as="measure the volumes")
    (free, mount), *rows = (line.split("\t", 1) for line in output.text.split("\0") if line)
    return Room(mount, int(free) >> 10, {path: int(kilobytes) / 1024 for kilobytes, path in rows})
