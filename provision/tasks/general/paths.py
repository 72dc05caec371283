"""What the tasks on files share: a look at a path, its owner and mode, and putting content there."""

import hashlib
import re
import shlex
import stat
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, ValidationInfo

from provision.engine.target import Target
from provision.engine.task import Values, Work
from provision.model.change import Change, WriteFile

_LOOK = """\
path={path}
[ -e "$path" ] || {or_link} || exit 0
stat {follow} --printf '%f\\0%u\\0%g\\0%s\\0%Y\\0%U\\0%G\\0' -- "$path"
readlink -n -- "$path" || true; printf '\\0'
[ ! -f "$path" ] || {reader} < "$path"
"""
_CLAUSE = r"[ugoa]*([-+=]([ugo]|[rwxXst]*))+"
_WHO = {"u": 0o4700, "g": 0o2070, "o": 0o1007, "a": 0o7777}
_BITS = {"r": 0o444, "w": 0o222, "x": 0o111, "s": 0o6000, "t": 0o1000}
_UMASK = 0o022


def _mode(text: str) -> str:
    if not re.fullmatch(rf"(0o?)?[0-7]{{3,4}}|{_CLAUSE}(,{_CLAUSE})*|preserve", text):
        raise ValueError("expected digits such as 0644, or letters such as u=rw,g=r")
    return text.removeprefix("0o")


def _validator(text: str) -> str:
    if "%s" not in text:
        raise ValueError("the command needs %s, which stands for the new file")
    return text


def on_this_computer(kind: str) -> AfterValidator:
    """Looks for the file where Ansible would, such as in a role's folder of that name."""

    def find(name: str, info: ValidationInfo) -> str:
        folders = (info.context or {}).get("folders")
        return f"{folders.find(kind, name)}{'/' if name.endswith('/') else ''}" if folders else name

    return AfterValidator(find)


Mode = Annotated[str, AfterValidator(_mode)]
Validator = Annotated[str, AfterValidator(_validator)]
Names = Annotated[
    list[str],
    BeforeValidator(lambda given: re.findall(r"[^,\s](?:[^,]*[^,\s])?", given) if isinstance(given, str) else given),
]
"""A list, or names with commas between."""


@dataclass(frozen=True)
class PathState:
    st_mode: int
    uid: int
    gid: int
    size: int
    mtime: int
    owner: str
    group: str
    link: str
    """Where it points, if it is a symbolic link."""
    read: str = field(repr=False)
    """What `look`'s reader printed."""

    @property
    def mode(self) -> int:
        return stat.S_IMODE(self.st_mode)

    @property
    def kind(self) -> str:
        return {stat.S_IFDIR: "directory", stat.S_IFLNK: "link"}.get(stat.S_IFMT(self.st_mode), "file")

    @property
    def checksum(self) -> str:
        return self.read.partition(" ")[0]


def look(target: Target, path: str, reader: str = "true", follow: bool = True) -> PathState | None:
    """None if there is nothing. `reader` is a command that gets a file's content, such as cat or sha1sum."""
    how = {"or_link": "false", "follow": "-L"} if follow else {"or_link": '[ -L "$path" ]', "follow": ""}
    if not (said := target.read(_LOOK.format(path=shlex.quote(path), reader=reader, **how)).stdout):
        return None
    mode, uid, gid, size, mtime, *texts = said.decode(errors="surrogateescape").split("\0", 8)
    return PathState(int(mode, 16), int(uid), int(gid), int(size), int(mtime), *texts)


def sha1(content: str) -> str:
    return hashlib.sha1(content.encode(errors="surrogateescape"), usedforsecurity=False).hexdigest()


def content_of(path: Path) -> str:
    """Any bytes, as the text that a change's input takes."""
    return path.read_bytes().decode(errors="surrogateescape")


@dataclass(frozen=True)
class Attributes:
    owner: str | None = None
    group: str | None = None
    mode: str | None = None

    def __post_init__(self) -> None:
        if self.mode == "preserve":
            raise ValueError("mode: only copy and template have a mode to preserve")

    def mode_from(self, old: int, is_directory: bool = False) -> int:
        """As chmod works it out."""
        if not self.mode or self.mode.isdigit():
            return int(self.mode, 8) if self.mode else old
        for clause in self.mode.split(","):
            who = _union(_WHO[letter] for letter in re.split("[-+=]", clause)[0])
            for sign, letters in re.findall(r"([-+=])(\w*)", clause):
                if letters in ("u", "g", "o"):  # The rights that those have.
                    letters = stat.filemode(old & 0o777)[1 + 3 * "ugo".index(letters) :][:3].replace("-", "")
                letters = letters.replace("X", "x" if is_directory or old & 0o111 else "")
                bits = _union(_BITS[letter] for letter in letters) & (who or ~_UMASK)
                old = {"+": old | bits, "-": old & ~bits, "=": old & ~(who or 0o7777) | bits}[sign]
        return old

    def are_those_of(self, state: PathState) -> bool:
        has_mode = state.kind == "link" or self.mode_from(state.mode, state.kind == "directory") == state.mode
        has_owner = not self.owner or self.owner in (state.owner, str(state.uid))
        return has_mode and has_owner and (not self.group or self.group in (state.group, str(state.gid)))

    def script(self, word: str, options: str = "") -> str:
        """`word` names the path in a script. The owner goes first, since chown clears the setuid bit."""
        owner = (self.owner or "") + (f":{self.group}" if self.group else "")
        mode = self.mode and (self.mode.zfill(5) if self.mode.isdigit() else self.mode)  # Five digits clear setgid too.
        commands = (("chown", owner), ("chmod", mode))
        return "\n".join(f"{program} {options} -- {shlex.quote(what)} {word}" for program, what in commands if what)

    def changes(self, path: str, state: PathState) -> list[Change]:
        if self.are_those_of(state):
            return []
        return [Change(self.script(shlex.quote(path)), f"give {path} {self}", outdates="state")]

    def __str__(self) -> str:
        return ", ".join(f"the {name} {value}" for name, value in vars(self).items() if value)


def _union(bits: Iterable[int]) -> int:
    return reduce(or_, bits, 0)


def put(
    path: str,
    content: str,
    old: PathState | None,
    is_same: bool,
    attributes: Attributes,
    backup: bool = False,
    validate: str | None = None,
) -> Work:
    """Replace the file in one step, or only set its attributes if `is_same`."""
    values: Values = {"dest": path, "checksum": sha1(content)}
    if old and old.kind == "directory":
        raise ValueError(f"{path} is a folder")
    if old and is_same:
        for change in attributes.changes(path, old):  # noqa: UP028 (a list cannot be sent to)
            yield change
        return values
    # Until it has its owner and mode, nobody else may read it.
    finish = [attributes.script('"$new"')] if old else [Attributes(attributes.owner, attributes.group).script('"$new"')]
    finish += [] if old else [f'chmod {attributes.mode_from(0o666 & ~_UMASK):o} "$new"']
    if validate:
        words = ('"$new"'.join(map(shlex.quote, word.split("%s"))) for word in shlex.split(validate))
        finish.append(f"{' '.join(words)} >&2")
    if backup and old:
        values["backup_file"] = f"{path}.{datetime.now():%Y-%m-%d@%H:%M:%S.%f}~"
        finish.append(f'cp -p -- "$target" {shlex.quote(values["backup_file"])}')
    yield WriteFile(path, content, mode=None if old else 0o600, finish="\n".join(finish), compare=False)
    return values
