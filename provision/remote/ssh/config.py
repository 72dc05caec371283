"""What ~/.ssh/config says about a host. paramiko reads the syntax, but does not follow Include."""

import glob
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

import paramiko

from provision.model.errors import InputError
from provision.model.limits import LINE_LENGTH, SETTINGS_MB

_SYSTEM_FILE = Path("/etc/ssh/ssh_config")
_DEEPEST = 16
_CRITERIA = {"all", "canonical", "final", "exec", "host", "originalhost", "user", "localuser"}


def look_up(alias: str, options: Mapping[str, object], file: Path | None) -> paramiko.SSHConfigDict:
    """`options` come first and so win, like ssh's -o. `file` replaces the usual files, like -F."""
    folder = Path.home() / ".ssh"
    usual = [(folder / "config", folder), (_SYSTEM_FILE, _SYSTEM_FILE.parent)]
    for key in ("hostname", "user"):  # As %h and %r, they reach the shell of a ProxyCommand or a Match exec.
        if re.search(r"[`;&|<>()'\n]", str(options.get(key, ""))):
            raise InputError(f"The ssh option {key} for {alias} has a character that a shell would act on.")
    lines = [f"{key} {value}" for key, value in options.items() if value is not None]
    for path, base in [(file, folder)] if file else [(path, base) for path, base in usual if path.exists()]:
        lines += _flattened(path, base, alias, 0)
    try:
        return paramiko.SSHConfig.from_text("\n".join(lines)).lookup(alias)
    except (paramiko.SSHException, ValueError, KeyError) as error:
        raise InputError(f"Cannot use your SSH config for {alias}: {error}.") from None


def _flattened(path: Path, base: Path, alias: str, depth: int) -> Iterator[str]:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(SETTINGS_MB * 2**20 + 1)
    except OSError as error:
        raise InputError(f"Cannot read the SSH config {path}: {error.strerror}.") from None
    if len(text) > SETTINGS_MB * 2**20:
        raise InputError(f"The SSH config {path} is larger than {SETTINGS_MB} MB.")
    block = "Host *"
    yield block
    for number, line in enumerate(map(str.strip, text.splitlines()), start=1):
        if not line or line.startswith("#"):
            continue
        try:
            keyword, value = _split(line)
            if keyword in ("host", "match"):
                block = f"{keyword} {value}" if keyword == "host" or _is_known(value) else "Host !*"
                paramiko.SSHConfig.from_text(block)
                yield block
            elif keyword != "include":
                yield f"{keyword} {value}"
            elif paramiko.SSHConfig.from_text(f"{block}\napplies yes").lookup(alias).get("applies"):
                if depth == _DEEPEST:
                    raise ValueError("Include goes round in a circle")
                for included in _included(value, base):
                    yield from _flattened(included, base, alias, depth + 1)
                yield block  # The lines after it still belong to this block.
        except (ValueError, paramiko.SSHException) as error:
            raise InputError(f"{path}, line {number}: {error}.") from None


def _split(line: str) -> tuple[str, str]:
    if len(line) > LINE_LENGTH or "\0" in line:
        raise ValueError(f"it is longer than {LINE_LENGTH} characters, or is not text")
    if not (match := re.fullmatch(r"(\w+)(?:\s*=\s*|\s+)(.+)", line)):
        raise ValueError("expected an option and its value")
    keyword = match[1].lower()
    value = match[2] if keyword == "proxycommand" else re.sub(r'(?<!\s)\s+#[^"]*+$', "", match[2])
    if keyword == "port" and not (value.strip('"').isdecimal() and 0 < int(value.strip('"')) < 65536):
        raise ValueError(f"{value} is not a port")
    return keyword, value


def _is_known(criteria: str) -> bool:
    """paramiko takes a criterion that it does not know as met, which would apply the block to every host."""
    words = [
        word.lstrip("!") for word in shlex.split(criteria) if word.lstrip("!") not in ("all", "canonical", "final")
    ]
    return set(words[::2]) <= _CRITERIA


def _included(patterns: str, base: Path) -> Iterator[Path]:
    for quoted, bare in re.findall(r'"([^"]*)"|(\S+)', patterns):
        pattern = os.path.expanduser(quoted or bare)  # noqa: PTH111 (it leaves an unknown user alone)
        found = (base / name for name in sorted(glob.glob(pattern, root_dir=base)))  # noqa: PTH207 (may be absolute)
        yield from filter(Path.is_file, found)
