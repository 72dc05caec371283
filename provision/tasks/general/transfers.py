"""Put files on a host, and bring them back."""

import json
import posixpath
import shlex
import stat
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo

from provision.engine.target import HostPath, Target
from provision.engine.task import Values, Work, task
from provision.engine.templates import render_file
from provision.files.text import write_private
from provision.model.change import Change
from provision.tasks.general.files import file
from provision.tasks.general.paths import Attributes, Mode, Validator, content_of, look, on_this_computer, put, sha1

_SAME_TREE = """\
cd -- {src}; find . -mindepth 1 -print0 | dest={dest} xargs -0r sh -ec 'for path; do
    if [ -L "$path" ]; then [ "$(readlink "$path")" = "$(readlink "$dest/$path")" ]
    elif [ -d "$path" ]; then [ -d "$dest/$path" ]; else cmp -s "$path" "$dest/$path"; fi
done' sh"""


def here_unless_remote(name: str, info: ValidationInfo) -> str:
    """For the `src` of a task whose `remote_src` comes before it."""
    return name if info.data.get("remote_src") else str(on_this_computer("files").func(name, info))  # type: ignore[call-arg]


def _as_json(content: Any) -> Any:
    return json.dumps(content) if isinstance(content, dict | list) else content


@task(one_of=("src", "content"), trim_blocks=False)
def copy(
    target: Target,
    dest: HostPath,
    remote_src: bool = False,
    src: Annotated[str, Field(min_length=1), AfterValidator(here_unless_remote)] | None = None,
    content: Annotated[str, BeforeValidator(_as_json)] | None = None,
    owner: str | None = None,
    group: str | None = None,
    mode: Mode | None = None,
    force: bool = True,
    backup: bool = False,
    validate: Validator | None = None,
) -> Work:
    """Put a file, a folder or the given text at `dest`. With `remote_src`, `src` is on the host too."""

    def one(path: str, name: str | None, text: str, source_mode: int | None) -> Work:
        attributes = Attributes(owner, group, f"{source_mode:04o}" if mode == "preserve" and source_mode else mode)
        return _place(target, path, name, text, attributes, force, backup, validate)

    if not src:
        return (yield from one(dest, None, content or "", None))
    if remote_src:
        src = target.expand(src)
        if not (found := look(target, src)):
            if target.check_mode:  # An earlier task would have made it.
                return {"dest": dest, "changed": True}
            raise ValueError(f"{src} does not exist on the host")
        if found.kind == "directory" or found.size > 2**20:
            attributes = Attributes(owner, group, f"{found.mode:04o}" if mode == "preserve" else mode)
            if backup or validate:
                raise ValueError("backup and validate are not for a folder, or a file above 1 MB, on the host")
            return (yield from _copy_on_host(target, src, dest, found.kind == "directory", attributes, force))
        text = target.read(f"cat -- {shlex.quote(src)}").stdout.decode(errors="surrogateescape")
        return (yield from one(dest, posixpath.basename(src), text, found.mode))
    if not (source := Path(src)).is_dir():
        return (yield from one(dest, source.name, content_of(source), stat.S_IMODE(source.stat().st_mode)))
    top = dest if src.endswith("/") else posixpath.join(dest, source.name)
    for path in [source, *sorted(source.rglob("*"))]:
        there = posixpath.join(top, *path.relative_to(source).parts)
        if not path.is_dir():
            yield from one(there, None, content_of(path), stat.S_IMODE(path.stat().st_mode))
        elif there != dest or not look(target, dest):
            yield from file(target, there, "directory", owner=owner, group=group)
    return {"dest": dest}


@task
def template(
    target: Target,
    src: Annotated[str, on_this_computer("templates")],
    dest: HostPath,
    owner: str | None = None,
    group: str | None = None,
    mode: Mode | None = None,
    force: bool = True,
    backup: bool = False,
    validate: Validator | None = None,
    trim_blocks: bool = True,
    lstrip_blocks: bool = False,
) -> Work:
    """Fill a Jinja template with the host's variables, and put the result at `dest`."""
    source, folders = Path(src), target.folders.search_path("templates")
    text = render_file(source, target.variables, folders, trim_blocks=trim_blocks, lstrip_blocks=lstrip_blocks)
    attributes = Attributes(owner, group, f"{stat.S_IMODE(source.stat().st_mode):04o}" if mode == "preserve" else mode)
    return (yield from _place(target, dest, source.name, text, attributes, force, backup, validate))


def _place(
    target: Target,
    dest: str,
    name: str | None,
    text: str,
    attributes: Attributes,
    force: bool,
    backup: bool,
    validate: str | None,
) -> Work:
    """If `dest` is a folder, the file goes into it as `name`."""
    old = look(target, dest, "sha1sum")
    if dest.endswith("/") or (old and old.kind == "directory"):
        if not name:
            raise ValueError(f"dest has to name a file, and {dest} is a folder")
        old = look(target, dest := posixpath.join(dest, name), "sha1sum")
    if old and not force:
        return {"dest": dest}
    return (yield from put(dest, text, old, bool(old and old.checksum == sha1(text)), attributes, backup, validate))


def _copy_on_host(target: Target, src: str, dest: str, is_folder: bool, attributes: Attributes, force: bool) -> Work:
    """For what is too large to pass through this computer."""
    old = look(target, dest)
    if not src.endswith("/") and (is_folder or dest.endswith("/") or (old and old.kind == "directory")):
        old = look(target, dest := posixpath.join(dest, posixpath.basename(src)))
    source, there, summary = shlex.quote(src), shlex.quote(dest), f"copy {src} to {dest}"
    if old and not force:
        return {"dest": dest}
    if is_folder:
        same = _SAME_TREE.format(src=source, dest=there)
        yield Change(f"mkdir -p -- {there}\ncp -RPT --preserve=mode -- {source} {there}", summary, unless=same)
        if attributes.owner or attributes.group:
            yield from file(target, dest, "directory", owner=attributes.owner, group=attributes.group, recurse=True)
    else:  # Aside first, since it may be a program that runs.
        new = shlex.quote(f"{dest}.provision-new")
        keep = f"chown --reference={there} {new}; chmod --reference={there} {new}" if old else ""
        script = f'mkdir -p -- "$(dirname -- {there})"\ncat -- {source} > {new}\n{keep}\n{attributes.script(new)}'
        yield Change(f"{script}\nmv -fT -- {new} {there}", summary, unless=f"cmp -s -- {source} {there}")
    if (now := look(target, dest)) and (changes := attributes.changes(dest, now)):
        yield changes[0]
    return {"dest": dest}


@task(effect="files")
def fetch(target: Target, src: HostPath, dest: str, flat: bool = False, fail_on_missing: bool = True) -> Values:
    """Bring a file to this computer, as `dest/HOST/src`, or with `flat` as `dest`. Only you can read it."""
    if target.check_mode:
        return {"skipped": True, "msg": "A check fetches nothing."}
    if not (found := look(target, src, "cat")) or found.kind != "file":
        return {"failed": fail_on_missing, "msg": f"{src} is not a file on the host"}
    path = target.folders.playbook / Path(dest).expanduser()
    if not flat:
        parts = PurePosixPath(posixpath.normpath(f"/{src}".replace("\\", "/")).lstrip("/")).parts
        path = path.joinpath(target.variables["inventory_hostname"], *parts)
    elif dest.endswith(("/", "\\")):
        path /= posixpath.basename(src)
    elif path.is_dir():
        raise ValueError(f"{path} is a folder; end dest with / to put the file into it")
    if changed := not path.is_file() or content_of(path) != found.read:
        write_private(path, found.read.encode(errors="surrogateescape"))
    return {"changed": changed, "dest": str(path), "checksum": sha1(found.read)}
