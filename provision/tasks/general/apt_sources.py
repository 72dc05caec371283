"""Add an apt repository, and its key."""

import hashlib
import re
from typing import Annotated, Literal

from pydantic import AfterValidator

from provision.engine.target import HostPath, Target
from provision.engine.task import Work, task
from provision.engine.templates import NeedsAnsible
from provision.model.fields import shaped
from provision.tasks.general.downloads import CURL, DownloadUrl, curl_settings
from provision.tasks.general.packages import apt
from provision.tasks.general.paths import Attributes, Mode, look, put
from provision.tasks.general.text import Presence, edit, lines_of

_LISTS = "grep -HZ '' /etc/apt/sources.list /etc/apt/sources.list.d/*.list 2> /dev/null || true"
_ARMOUR = "-----BEGIN PGP PUBLIC KEY BLOCK-----"
# A keyring's name tells apt whether it is text. Between the headers and the checksum, that text is base64.
_AS_BINARY = r"tr -d '\r' | sed -n '/^-----BEGIN/,/^-----END/{/^[A-Za-z0-9+\/][A-Za-z0-9+\/=]*$/p}' | base64 -d"


def _source_line(repo: str) -> str:
    if not re.fullmatch(r"deb(-src)? [^\n]+", repo := " ".join(repo.split())):
        raise NeedsAnsible("expected a line that starts with deb")
    return repo


@task(aliases={"update-cache": "update_cache"})
def apt_repository(
    target: Target,
    repo: Annotated[str, AfterValidator(_source_line)],
    state: Presence = "present",
    filename: Annotated[str, shaped(r"[^/\n]+", "the name of a file")] | None = None,
    update_cache: bool = True,
    mode: Mode | None = None,
) -> Work:
    """Add a `deb` line to apt's sources, or remove it."""

    def is_it(line: str) -> bool:
        return line.partition("#")[0].split() == repo.split()

    rows = (row.split("\0", 1) for row in target.read(_LISTS).text.split("\n") if "\0" in row)
    having = list(dict.fromkeys(path for path, line in rows if is_it(line)))
    if bool(having) == (state == "present"):
        return {"repo": repo}
    for path in having:
        yield from edit(target, path, lambda text: "".join(line for line in lines_of(text) if not is_it(line)))
    if not having:
        address = re.sub(r"^\w+://(\S*@)?", "", re.sub(r"\[.*?\]", "", repo).split()[1])
        path = f"/etc/apt/sources.list.d/{filename or '_'.join(re.findall('[A-Za-z0-9]+', address))}.list"
        attributes = Attributes(mode=mode)
        yield from edit(target, path, lambda text: "\n".join([*text.splitlines(), repo, ""]), "create", attributes)
    if update_cache:
        yield from apt(target, update_cache=True)
    return {"changed": True, "repo": repo}


@task
def apt_key(
    target: Target,
    url: DownloadUrl,
    keyring: HostPath | None = None,
    state: Literal["present"] = "present",
    validate_certs: bool = True,
) -> Work:
    """Have apt trust the key at `url`. It gets a file of its own, so the program apt-key is not needed."""
    key = target.read(f"{CURL}download", curl_settings(url, validate_certs)).stdout.decode(errors="surrogateescape")
    if _ARMOUR not in key and key[:1] not in ("\udc98", "\udc99", "\udcc6"):  # How a public key's packet starts.
        raise ValueError("what is at that address is not a PGP key")
    path = keyring or f"/etc/apt/trusted.gpg.d/provision-{hashlib.sha256(url.encode()).hexdigest()[:12]}.gpg"
    if _ARMOUR in key and not path.endswith(".asc"):
        key = target.read(_AS_BINARY, key).stdout.decode(errors="surrogateescape")
    old = look(target, path, "cat")
    kept = old.read if old and keyring else ""  # A keyring of the user's may hold other keys.
    yield from put(path, kept + key, old, bool(old and key in old.read), Attributes())
    return {}
