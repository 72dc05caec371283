"""Take a repair back, from the copies that it made of the files and objects which it changed."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

from provision.doctor.cause import DeletePods, Restart
from provision.engine.apply import Planned
from provision.files.package import script_in
from provision.lab.session import Session
from provision.model.change import Change, WriteFile
from provision.model.paths import BACKUPS, KUBECTL
from provision.model.result import ChangeRecord

_COPIES = "/run/provision/copies-before-repair"


@dataclass(frozen=True)
class Undo:
    session: Session
    plan: Sequence[Planned]
    new_files: dict[str, list[str]]
    """For each host that the plan changes, the files that it writes and that are not there yet."""

    @classmethod
    def before(cls, session: Session, plan: Sequence[Planned]) -> "Undo":
        new_files = {}
        for host in dict.fromkeys(planned.record.host for planned in plan):
            written = (p.change.path for p in plan if p.record.host == host and isinstance(p.change, WriteFile))
            script = (
                f"mkdir -p /run/provision; echo none > {_COPIES}\n"
                f"[ ! -d {BACKUPS} ] || find {BACKUPS} -printf '%i\\n' >> {_COPIES}\n"
                f'for file in {shlex.join(written)}; do [ -e "$file" ] || echo "$file"; done'
            )
            new_files[host] = session.fleet[host].run(script, log_as="list the copies so far").text.splitlines()
        return cls(session, plan, new_files)

    def run(self) -> None:
        script, summary = (
            script_in("lab", "undo.sh", BACKUPS=BACKUPS, COPIES=_COPIES, KUBECTL=KUBECTL),
            "undo the repair",
        )
        back = [
            Planned(ChangeRecord(host, "undo", summary), Change(f"rm -f {shlex.join(files)}\n{script}", summary))
            for host, files in self.new_files.items()
        ]
        # What made a program read the new settings makes it read the old ones. It may well fail as it did before.
        again = [
            Planned(planned.record, replace(planned.change, optional=True))
            for planned in self.plan
            if isinstance(planned.change, Restart | DeletePods)
        ]
        with self.session.reporter.step("Undo the repair", counts_changes=True):
            self.session.applier().apply([*back, *again])
