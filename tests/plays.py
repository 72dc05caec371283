"""The same plays for provision and for Ansible, and what each made of them."""

import hashlib
import io
import json
import os
import random
import subprocess
import sys
import tarfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

from running import Machines, provision

from provision import Lab, TaskFinished

PLAYS = Path(__file__).parent / "data" / "plays"
# Ansible tells of these too, and provision does not.
_ONLY_ANSIBLE_COUNTS = ("Gathering Facts", "include_tasks", "include_role", "meta")
_WORDS = [
    "a",
    "a=1",
    "#a=1",
    "b = 2",
    "",
    " ",
    "[s]",
    "é$\\",
    "# BEGIN ANSIBLE MANAGED BLOCK",
    "# END ANSIBLE MANAGED BLOCK",
]
_PATTERNS = ["^a", "a=", "^#?a=(.)", r"\[s\]", "^$", "2$", "none", r"(\w) = "]


def serve(folder):
    """What the plays download."""
    folder.mkdir()
    tool = b"#!/bin/sh\n\xff\n"
    (folder / "tool").write_bytes(tool)
    (folder / "tool.sha256").write_text(f"{'1' * 64}  other\n{hashlib.sha256(tool).hexdigest()}  tool\n")
    with tarfile.open(folder / "pack.tar.gz", "w:gz") as tar, zipfile.ZipFile(folder / "pack.zip", "w") as zipped:
        for name in ("pack", "pack/bin"):
            zipped.mkdir(name, 0o755)
        for name, mode in (("pack/bin/run", 0o755), ("pack/read me", 0o640)):
            entry, member = tarfile.TarInfo(name), zipfile.ZipInfo(name)
            entry.size, entry.mode, entry.mtime, member.external_attr = len(tool), mode, 10**9, (0o100000 | mode) << 16
            tar.addfile(entry, io.BytesIO(tool))
            zipped.writestr(member, tool)
    return folder


def random_edits(seed, number):
    """A play that makes files and edits each once. The files end in a line break, as the docs' differences ask."""
    chance, tasks = random.Random(seed), []

    def some(**choices):
        key = chance.choice([None, *choices])
        return {key: chance.choice(choices[key])} if key else {}

    places = {"insertafter": [*_PATTERNS, "EOF"], "insertbefore": [*_PATTERNS, "BOF"]}
    texts = ["".join(f"{line}\n" for line in chance.choices(_WORDS, k=chance.randrange(7))) for _ in range(number)]
    for index in range(number):
        arguments = {"path": f"/srv/plays/edits/{index}"}
        name = ("lineinfile", "blockinfile", "replace")[index % 3]
        if name == "lineinfile":
            arguments |= {"line": chance.choice(_WORDS), **some(regexp=_PATTERNS, search_string=["a=", "[s"])}
            arguments |= some(state=["absent"], firstmatch=[True], create=[True]) | some(**places)
            if "(" in arguments.get("regexp", "") and chance.random() < 0.7:
                arguments |= {"backrefs": True, "line": r"c=\1"}
            if "firstmatch" in arguments and arguments.keys() & places:  # Ansible would miss a line further down.
                arguments = {key: arguments[key] for key in arguments.keys() & {"path", "firstmatch", *places}}
                arguments = dict(sorted(arguments.items()), line="new")
        elif name == "blockinfile":
            arguments |= {"block": chance.choice(["", "a", "x\ny\n", "x\n\n"]), **some(**places)}
            arguments |= some(state=["absent"], marker=["<{mark}>"], marker_end=["STOP"])
        else:
            arguments |= {"regexp": chance.choice(_PATTERNS), "replace": chance.choice(["", "z", r"<\g<0>>", "\n"])}
            arguments |= some(after=["a", r"\[s\]"]) | some(before=["2", "#"])
        tasks.append({"name": json.dumps([texts[index], arguments]), name: arguments})
    writing = "".join(
        f"echo '{text.encode().hex()}' | tr a-f A-F | basenc -d --base16 > {n}\n" for n, text in enumerate(texts)
    )
    making = {
        "shell": f"mkdir /srv/plays/edits; cd /srv/plays/edits\n{writing}",
        "args": {"creates": "/srv/plays/edits"},
    }
    return json.dumps([{"hosts": "{{ node }}", "become": True, "gather_facts": False, "tasks": [making, *tasks]}])


@dataclass
class Contest:
    """`ours` is provision's node and has no Python; `theirs` is Ansible's."""

    machines: Machines
    served: Path

    def state(self, node):
        return self.machines.attempt(node, (PLAYS / "state.sh").read_text()).text.splitlines()

    def ours(self, play, check=False):
        """For each task: its name, its status, and what it showed."""
        events = []
        lab = Lab.load(self.machines.inventory, on_event=events.append)
        lab.run(PLAYS / play, self._variables("ours"), check=check, skip_tags="left-out")
        finished = [event for event in events if isinstance(event, TaskFinished) and event.record.host == "ours"]
        return [_row(event.record.task, event.values) for event in finished if "once" not in _facts(event.values)]

    def theirs(self, play, check=False):
        flags = [
            "--skip-tags",
            "left-out",
            "-e",
            json.dumps(self._variables("theirs")),
            *(["--check"] if check else []),
        ]
        done = self.ansible("ansible-playbook", PLAYS / play, *flags, ANSIBLE_STDOUT_CALLBACK="ansible.posix.json")
        report, rows = json.loads(done.stdout[done.stdout.index("{\n") :]), []  # `pause` prints before it.
        for task in (task for played in report["plays"] for task in played["tasks"]):
            name, values = task["task"]["name"].rpartition(" : ")[2], task["hosts"].get("theirs")
            if values and not task["task"]["name"].startswith(_ONLY_ANSIBLE_COUNTS) and "once" not in _facts(values):
                rows.append(
                    _row(name.rpartition(".")[2] if name.startswith(("ansible.", "community.")) else name, values)
                )
        return rows

    def ansible(self, program, *arguments, **settings):
        hosts = self.machines.inventory.with_name("exported.yml")
        hosts.write_text(provision("inventory", self.machines.inventory, "--format", "ansible").stdout)
        settings |= {"LC_ALL": "C.UTF-8", "ANSIBLE_PIPELINING": "1", "ANSIBLE_PYTHON_INTERPRETER": "/usr/bin/python3"}
        settings.setdefault("ANSIBLE_SSH_ARGS", "-o ControlMaster=auto -o ControlPersist=10s")
        command = [Path(sys.executable).with_name(program), "-i", hosts, *arguments]
        done = subprocess.run(
            command, env=os.environ | settings, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done

    def _variables(self, node):
        fetched = self.machines.inventory.with_name(f"fetched-{node}")
        return {"node": node, "extra_wins": "extra", "served": str(self.served), "fetched": str(fetched)}


def _facts(values):
    """Which host a `run_once` falls to depends on the order of the hosts."""
    return values.get("ansible_facts", {})


def _row(name, values):
    status = next((word for word in ("failed", "skipped", "changed") if values.get(word)), "ok")
    shown = [result.get("msg") for result in values.get("results", [values])] if name.startswith("show") else None
    return [name, status, shown]
