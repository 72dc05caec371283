"""A save as one file on this computer, which outlives the machines.

It is a ZIP archive of `export.json`, and for each node a tar of its part.
"""

import zipfile
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import Self

from provision.cni.networks import INSTALLABLE
from provision.decide.restore import address_misfits, member_misfit, refuse_restore
from provision.decide.teardown import plan_teardown
from provision.files.text import check_folder_of, private_file
from provision.inventory.settings import CniSettings, Inventory
from provision.lab import building
from provision.lab.consent import Consent
from provision.lab.playing import Playbooks
from provision.lab.resetting import check_intact
from provision.lab.saves import saves_on
from provision.lab.session import Session
from provision.model.errors import InputError
from provision.model.paths import SAVES
from provision.model.records import Record, Save
from provision.model.result import Output
from provision.model.version import Version
from provision.remote.fleet import in_parallel
from provision.remote.shell import failure
from provision.tasks.cluster.saves import VOLUME_SECONDS

_INDEX = "export.json"
_ARRIVING = f"{SAVES}/.arriving"
_UNPACK = f"""\
rm -rf {_ARRIVING}
install -d -m 700 {SAVES} {_ARRIVING}
tar -x -C {_ARRIVING} || {{ rm -rf {_ARRIVING}; exit 1; }}"""
_CHUNK = 2**20


class ExportIndex(Record):
    save: Save


@dataclass(frozen=True)
class SaveFile:
    path: Path
    save: Save

    @classmethod
    def at(cls, path: Path) -> Self:
        """All of it is read, so that damage shows before anything changes."""
        try:
            with zipfile.ZipFile(path) as archive:
                index = ExportIndex.read(archive.read(_INDEX).decode(errors="replace"))
                is_whole = index and set(map(_member, index.save.nodes)) <= set(archive.namelist())
                if index and is_whole and not archive.testzip():
                    return cls(path, index.save)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
        except (zipfile.BadZipFile, KeyError, EOFError):
            pass
        raise InputError(
            f"{path} is not a save that `provision saves export` wrote, or is damaged, or of a newer format."
        )

    def inventory_for(self, inventory: Inventory) -> Inventory:
        """The one that prepares bare machines for it."""
        refuse_restore(self.save, member_misfit(self.save, inventory))
        nodes = self.save.nodes
        settings = {
            "kubernetes": Version.find(self.save.kubernetes or ""),
            "runtime": next((node.runtime for node in nodes.values() if node.runtime), None),
            "cni": CniSettings(name=self.save.cni if self.save.cni in INSTALLABLE else "none"),
        }
        hosts = [
            h.model_copy(update={"node_ip": nodes[h.name].node_ip}) if h.name in nodes else h for h in inventory.hosts
        ]
        return inventory.model_copy(
            update={"cluster": inventory.cluster.model_copy(update=settings), "hosts": tuple(hosts)}
        )

    def put_on_nodes(self, session: Session, before: Playbooks, consent: Consent, save: bool) -> tuple[str, Consent]:
        """Prepare the nodes that need it, and give them the save. Returns its name there, and what is left to ask."""
        snapshot, names = session.survey(0), list(self.save.nodes)
        refuse_restore(self.save, address_misfits(self.save, snapshot))
        teardown = plan_teardown(session.inventory, snapshot, names, save, self.save)
        consent.require_for(teardown, snapshot, f"You asked to restore {self.path}.")
        if not all(snapshot.hosts[name].kubernetes.joined for name in names):
            before.run_in(session)
            building.prepare(session, refuse_conflicts=False)
        there = saves_on(session)
        ours = self._among(there)
        with session.reporter.step("Send the save"):
            in_parallel(partial(self._send, session, ours), names)
        for name in names:
            session.observer.outdate(name, software=False)
        return ours.name, replace(consent, given=consent.given or bool(teardown.hosts))

    def _among(self, there: list[Save]) -> Save:
        """It takes the place of no save but itself, and is not pushed out as an automatic one is."""
        stem = self.save.name if self.save.kind == "named" else f"exported-{self.save.name}"
        taken = {other.name for other in there if other.created != self.save.created}
        name = next(one for one in chain([stem], (f"{stem[:55]}-{n}" for n in count(2))) if one not in taken)
        number = max((other.number for other in there), default=0) + 1
        return self.save.model_copy(update={"name": name, "kind": "named", "number": number})

    def _send(self, session: Session, save: Save, host: str) -> None:
        shell, target = session.fleet[host], f"{SAVES}/{save.name}"
        with zipfile.ZipFile(self.path) as archive, archive.open(_member(host)) as part:
            output = shell.feed(_UNPACK, iter(partial(part.read, _CHUNK), b""), "receive the save", VOLUME_SECONDS)
        if output.ok:
            keep = f"cat > {_ARRIVING}/save.json\nrm -rf {target}\nmv {_ARRIVING} {target}"
            output = shell.change(keep, save.text, f"keep it as {save.name}", timeout=600, use_proxy=False)
        if not output.ok:
            raise failure(output, "receiving the save")


def check_export_path(path: Path, consent: Consent) -> None:
    check_folder_of(path)
    if path.exists():
        with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            if _INDEX in archive.namelist():
                consent.require(f"{path} is an earlier export. It would be replaced.", [])
                return
        raise InputError(f"{path} exists and is not an exported save. Choose another name, or delete it first.")


def export_save(session: Session, name: str, path: Path) -> None:
    saves = {save.name: save for save in saves_on(session)}
    if not (save := saves.get(name)):
        raise InputError(
            f"There is no save named {name}. This lab has: {', '.join(saves) or 'none'}.\n"
            "A checkpoint cannot be exported. `provision save NAME` makes a save."
        )
    hosts = session.observer.hosts()
    if lacking := [host for host in save.nodes if host not in hosts or save not in hosts[host].saves]:
        raise InputError(f"The save {name} is not whole: the part of {', '.join(lacking)} is missing.", lacking)
    with session.reporter.step("Copy the save"):
        check_intact(session, save)
        with private_file(path) as file, zipfile.ZipFile(file, "w") as archive:
            archive.writestr(_INDEX, ExportIndex(save=save).text)
            for host in save.nodes:
                complaint = bytearray()
                with archive.open(_member(host), "w", force_zip64=True) as part:
                    pack = f"tar -c -C {SAVES}/{name} --exclude ./save.json ."
                    status = session.fleet[host].stream(pack, (), part.write, complaint.extend, what="copying the save")
                if status:
                    raise failure(Output(host, status, b"", bytes(complaint)), "copying the save")


def _member(host: str) -> str:
    return f"nodes/{host}.tar"
