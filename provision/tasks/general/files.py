"""Make, remove and look at files, folders and links."""

import base64
import posixpath
import shlex
import stat as modes
from collections.abc import Iterator
from typing import Literal

from provision.engine.target import HostPath, Target
from provision.engine.task import Values, Work, task
from provision.model.change import Change, Run
from provision.tasks.general.paths import Attributes, Mode, PathState, look

_MAKE_FOLDERS = """\
new={path}; while [ ! -e "$(dirname -- "$new")" ]; do new=$(dirname -- "$new"); done
mkdir -p -- {path}
"""
_KINDS_BELOW = "find -H {path} -printf '%y\\t%m\\t%U\\t%G\\t%u\\t%g\\n' | sort -u"
_TYPES = {"d": modes.S_IFDIR, "l": modes.S_IFLNK}
_KINDS = {"isdir": modes.S_ISDIR, "isreg": modes.S_ISREG, "islnk": modes.S_ISLNK, "issock": modes.S_ISSOCK}
_KINDS |= {"isblk": modes.S_ISBLK, "ischr": modes.S_ISCHR, "isfifo": modes.S_ISFIFO}


@task(aliases={"dest": "path", "name": "path"})
def file(
    target: Target,
    path: HostPath,
    state: Literal["file", "directory", "touch", "link", "absent"] | None = None,
    src: HostPath | None = None,
    owner: str | None = None,
    group: str | None = None,
    mode: Mode | None = None,
    recurse: bool = False,
    force: bool = False,
) -> Work:
    """Make a folder, a link to `src` or an empty file; remove any of them; or set an owner and a mode."""
    attributes, word = Attributes(owner, group, mode), shlex.quote(path)
    if bool(src) != (state == "link"):
        raise ValueError("src and state: link go together")
    if state == "absent":
        path = path.rstrip("/") or path  # With the slash, rm would empty the folder that a link points to.
        if look(target, path, follow=False):
            yield Run("rm", "-rf", "--", path, summary=f"remove {path}")
        return {"path": path, "state": "absent"}
    if src:
        yield from _link(target, path, src, attributes, force)
        return {"dest": path, "src": src, "state": "link"}
    found = look(target, path)
    wanted = state or (found.kind if found else "directory" if recurse else "file")
    if recurse and wanted != "directory":
        raise ValueError("recurse is for state: directory")
    if wanted == "touch":
        yield Change(f"touch -- {word}\n{attributes.script(word)}", f"touch {path}")
        return {"dest": path, "state": found.kind if found else "file"}
    if not found and wanted == "directory":
        yield Change(_MAKE_FOLDERS.format(path=word) + attributes.script('"$new"', "-R"), f"make the folder {path}")
    elif not found and target.check_mode:  # An earlier task would have made it.
        return {"path": path, "changed": True}
    elif not found or found.kind != wanted:
        raise ValueError(f"{path} is a {found.kind}" if found else f"{path} does not exist; state: touch would make it")
    elif recurse and not all(map(attributes.are_those_of, _kinds_below(target, path))):
        yield Change(attributes.script(shlex.quote(f"{path}/"), "-R"), f"give all in {path} {attributes}")
    elif changes := attributes.changes(path, found):
        yield changes[0]
    return {"path": path, "state": wanted}


def _link(target: Target, path: str, src: str, attributes: Attributes, force: bool) -> Iterator[Change]:
    found = look(target, path, follow=False)
    pointed_at = look(target, posixpath.join(posixpath.dirname(path), src))
    if not (pointed_at or force or target.check_mode):
        raise ValueError(f"{src} does not exist; force: true would make the link anyway")
    if found and found.kind != "link" and not force:
        raise ValueError(f"{path} is a {found.kind}; force: true would replace it")
    if not found or found.link != src:
        clear = f"rmdir -- {shlex.quote(path)}\n" if found and found.kind == "directory" else ""
        yield Change(clear + shlex.join(["ln", "-sfT", "--", src, path]), f"link {path} to {src}")
    for change in attributes.changes(path, pointed_at) if pointed_at else ():  # noqa: UP028 (a list cannot be sent to)
        yield change


def _kinds_below(target: Target, path: str) -> Iterator[PathState]:
    for line in target.read(_KINDS_BELOW.format(path=shlex.quote(path))).text.splitlines():
        kind, mode, uid, gid, owner, group = line.split("\t")
        yield PathState(_TYPES.get(kind, modes.S_IFREG) | int(mode, 8), int(uid), int(gid), 0, 0, owner, group, "", "")


@task(aliases={"dest": "path", "name": "path", "checksum": "checksum_algorithm"})
def stat(
    target: Target,
    path: HostPath,
    follow: bool = False,
    get_checksum: bool = True,
    checksum_algorithm: Literal["md5", "sha1", "sha256", "sha512"] = "sha1",
) -> Values:
    """Look at a path. `register` keeps what was found, under `stat`."""
    word = shlex.quote(path)
    if not (found := look(target, path, f"{checksum_algorithm}sum" if get_checksum else "true", follow)):
        return {"stat": {"exists": False}}
    values: Values = {"exists": True, "path": path, "mode": f"{found.mode:04o}", "size": found.size}
    values |= {"uid": found.uid, "gid": found.gid, "pw_name": found.owner, "gr_name": found.group, "mtime": found.mtime}
    values |= {name: is_so(found.st_mode) for name, is_so in _KINDS.items()}
    values["executable"] = bool(found.mode & 0o111)
    if values["islnk"]:
        values |= {"lnk_target": found.link, "lnk_source": target.read(f"readlink -mn -- {word}").text}
    if values["isreg"] and found.checksum:
        values["checksum"] = found.checksum
    return {"stat": values}


@task(aliases={"path": "src"})
def slurp(target: Target, src: HostPath) -> Values:
    """Read a file. `register` keeps it under `content`, for the filter `b64decode`."""
    content = target.read(f"cat -- {shlex.quote(src)}").stdout
    return {"content": base64.b64encode(content).decode(), "encoding": "base64", "source": src}
