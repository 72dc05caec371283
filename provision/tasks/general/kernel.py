"""The kernel's settings, modules and mounts."""

import re
import shlex
from typing import Annotated, Literal

from pydantic import BeforeValidator

from provision.engine.target import HostPath, Target
from provision.engine.task import Work, task
from provision.model.change import Change, Run
from provision.model.fields import OneLine, shaped
from provision.tasks.general.text import Presence, edit, lines_of

_IS_LOADED = """\
grep -qs '^{name} ' /proc/modules || tr - _ < "/lib/modules/$(uname -r)/modules.builtin" | grep -q '/{name}\\.ko$'"""
_FLAGS = {"true": "1", "yes": "1", "on": "1", "false": "0", "no": "0", "off": "0"}


@task(aliases={"key": "name", "val": "value"})
def sysctl(
    target: Target,
    name: Annotated[str, shaped(r"\w[\w./:@-]*", "the name of a setting")],
    value: Annotated[OneLine, BeforeValidator(lambda given: _FLAGS.get(str(given).lower(), given))] | None = None,
    state: Presence = "present",
    sysctl_file: HostPath = "/etc/sysctl.conf",
    reload: bool = True,
    sysctl_set: bool = False,
    ignoreerrors: bool = False,
) -> Work:
    """Keep a setting of the kernel in a file, and put it in force."""
    if value is None and state == "present":
        raise ValueError("value is missing")
    wanted, is_edited = (value or "").split(), False

    def edited(text: str) -> str:
        nonlocal is_edited
        lines = lines_of(text)
        places = [at for at, line in enumerate(lines) if line.partition("=")[0].strip() == name]
        if state == "present" and places and lines[places[-1]].partition("=")[2].split() == wanted:
            return text
        is_edited = state == "present" or bool(places)
        others = [line.removesuffix("\n") for at, line in enumerate(lines) if at not in places]
        if state == "present":
            others.insert(places[0] if places else len(others), f"{name}={value}")
        return "".join(f"{line}\n" for line in others) if is_edited else text

    yield from edit(target, sysctl_file, edited, "create" if state == "present" else "pass")
    options = ["--ignore"] if ignoreerrors else []
    now = target.read(f"sysctl -n {name}", check=False).text.split() if state == "present" else []
    if sysctl_set and state == "present" and now != wanted and (now or not ignoreerrors):
        yield Run("sysctl", *options, "--write", f"{name}={value}")
    elif reload and not is_edited and now not in ([], wanted):
        is_edited = True
    if reload and is_edited:
        yield Run("sysctl", *options, f"--load={sysctl_file}")
    return {}


@task
def modprobe(
    target: Target,
    name: Annotated[str, shaped(r"\w[\w-]*", "the name of a module")],
    state: Presence = "present",
    params: Annotated[str, shaped(".*", "one line")] = "",
    persistent: Literal["disabled", "present", "absent"] = "disabled",
) -> Work:
    """Load a kernel module or unload it. `persistent` says whether it is loaded at boot."""
    is_loaded = target.read(_IS_LOADED.format(name=name.replace("-", "_")), check=False).ok
    if is_loaded != (state == "present"):
        yield Run("modprobe", *(["--remove", name] if is_loaded else [name, *shlex.split(params)]))
    if persistent == "disabled":
        return {"name": name, "state": state}
    naming = f"grep -lxE '[[:space:]]*{name}[[:space:]]*' /etc/modules-load.d/*.conf 2> /dev/null || true"
    files = target.read(naming).text.splitlines()
    if persistent == "absent":
        for path in files:
            yield from edit(target, path, lambda text: re.sub(rf"(?m)^(?=[ \t]*{name}[ \t]*$)", "#", text))
    elif not files:
        yield from edit(target, f"/etc/modules-load.d/{name}.conf", lambda _: f"{name}\n")
    if params and persistent == "present":
        options = "".join(f"options {name} {option}\n" for option in params.split())
        yield from edit(
            target, f"/etc/modprobe.d/{name}.conf", lambda text: text if options in text else text + options
        )
    return {"name": name, "state": state}


@task(aliases={"name": "path"})
def mount(
    target: Target,
    path: Annotated[HostPath, shaped(".*", "one line")],
    state: Literal["mounted", "present", "unmounted", "absent", "absent_from_fstab"],
    src: OneLine | None = None,
    fstype: OneLine | None = None,
    opts: OneLine = "defaults",
    dump: int = 0,
    passno: int = 0,
) -> Work:
    """Keep a file system in /etc/fstab and mount it, or take it out."""
    is_wanted, word = state in ("mounted", "present"), shlex.quote(path)
    if is_wanted and not (src and fstype):
        raise ValueError(f"state: {state} needs src and fstype")
    fields = [str(field).replace(" ", r"\040") for field in (src, path, fstype, opts, dump, passno)]
    had: list[list[str]] = []

    def is_it(line: str) -> bool:
        own = line.split()
        is_another_swap = path in ("none", "swap") and src and own[:1] != fields[:1]  # They all have that path.
        return len(own) > 3 and not own[0].startswith("#") and own[1] == fields[1] and not is_another_swap

    def edited(text: str) -> str:
        had.extend([*line.split(), "0", "0"][:6] for line in lines_of(text) if is_it(line))
        if had == ([fields] if is_wanted else []):
            return text
        lines = [line.removesuffix("\n") for line in lines_of(text) if not is_it(line)]
        at = next((at for at, line in enumerate(lines_of(text)) if is_it(line)), len(lines))
        return "".join(f"{line}\n" for line in [*lines[:at], *([" ".join(fields)] if is_wanted else []), *lines[at:]])

    if state != "unmounted":
        yield from edit(target, "/etc/fstab", edited, "create" if is_wanted else "pass")
    is_mounted = target.read(f"mountpoint -q -- {word}", check=False).ok
    if state == "mounted" and not is_mounted:
        yield Change(f"mkdir -p -- {word}\nmount --target {word}", f"mount {path}")
    elif state == "mounted" and had != [fields]:
        yield Run("mount", "--options=remount", "--target", path, summary=f"mount {path} again")
    elif is_mounted and (state == "unmounted" or (state == "absent" and had)):
        yield Run("umount", "--", path)
    if state == "absent" and had:
        yield Run(
            "rmdir", "--ignore-fail-on-non-empty", "--", path, unless=f"test ! -d {word}", summary=f"remove {path}"
        )
    return {}
