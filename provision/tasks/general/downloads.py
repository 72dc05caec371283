"""Have a host download a file, or unpack an archive."""

import posixpath
import re
import shlex
from pathlib import Path
from typing import Annotated
from urllib.parse import unquote, urlsplit

from pydantic import AfterValidator, BeforeValidator

from provision.engine.keywords import listed
from provision.engine.target import HostPath, Target
from provision.engine.task import Work, task
from provision.files.package import script_in
from provision.model.change import Change
from provision.model.fields import shaped
from provision.model.secrets import redact
from provision.tasks.general.paths import Attributes, Mode, content_of, look, sha1
from provision.tasks.general.transfers import here_unless_remote

# The address comes on the input and reaches curl the same way, since it may hold a password.
CURL = """\
command -v curl > /dev/null || { echo "This host has no curl. Install it with the task package." >&2; exit 1; }
download() { curl --fail --silent --show-error --location --globoff --config - "$@"; }
"""
_DOWNLOAD = """\
(umask 022; mkdir -p -- "$(dirname -- {dest})"); new=$(mktemp -- {dest}.XXXXXX); trap 'rm -f "$new"' EXIT
status=$(download --output "$new" --write-out '%{{http_code}}' {options})
[ "$status" != 304 ] || exit 0
{verify}
if cmp -s "$new" {dest}; then exit 0; fi
if [ -e {dest} ]; then chown --reference={dest} "$new"; chmod --reference={dest} "$new"; else {first_mode}; fi
{attributes}
mv -fT "$new" {dest}; echo changed"""
_VERIFY = """\
sum=$({algorithm}sum < "$new" | cut -d ' ' -f 1)
[ "$sum" = {wanted} ] || {{ echo "The download's {algorithm} is $sum, not" {wanted} >&2; exit 1; }}"""
_HOUR = 3600

DownloadUrl = Annotated[str, shaped(r"(https?|ftp|file)://\S+", "a URL")]
Checksum = Annotated[str, shaped(r"((md5|sha1|sha224|sha256|sha384|sha512):\S+)?", "a checksum such as sha256:...")]


def curl_settings(
    url: str, validate_certs: bool = True, timeout: float = 30, more: dict[str, str] | None = None
) -> str:
    """For the input of `download`. `timeout` is for a connection that does not come, or stalls."""
    settings = [("url", url), ("connect-timeout", f"{timeout:.0f}"), ("speed-time", f"{timeout:.0f}")]
    settings += [("header", f"{name}: {value}") for name, value in (more or {}).items()]
    if any(re.search(r"[\r\n]", value) for _, value in settings):
        raise ValueError("a header cannot hold a line break")
    lines = ['{} = "{}"'.format(name, re.sub(r'(["\\])', r"\\\1", value)) for name, value in settings]
    return "\n".join([*lines, *([] if validate_certs else ["insecure"]), ""])


@task
def get_url(
    target: Target,
    url: DownloadUrl,
    dest: HostPath,
    checksum: Checksum = "",
    force: bool = False,
    owner: str | None = None,
    group: str | None = None,
    mode: Mode | None = None,
    headers: dict[str, str] | None = None,
    validate_certs: bool = True,
    timeout: float = 30,
) -> Work:
    """Download a file with the host's curl. `checksum` is `sha256:` and then the sum, or the URL of a file of sums."""
    algorithm, _, wanted = (checksum or "sha1:").partition(":")
    name, attributes = unquote(posixpath.basename(urlsplit(url).path)), Attributes(owner, group, mode)
    old = look(target, dest, f"{algorithm}sum")
    if dest.endswith("/") or (old and old.kind == "directory"):
        old = look(target, dest := posixpath.join(dest, posixpath.basename(name) or "index.html"), f"{algorithm}sum")
    if "://" in wanted:
        wanted = _sum_in(target.read(f"{CURL}download", curl_settings(wanted, validate_certs, timeout)).text, name)
    wanted, word = wanted.lower(), shlex.quote(dest)
    settings, changed = curl_settings(url, validate_certs, timeout, headers), False
    if force or not old or old.checksum != wanted:
        options = f"--time-cond {word}" if old and not force and not wanted else ""
        script = _DOWNLOAD.format(
            dest=word,
            options=options,
            verify=_VERIFY.format(algorithm=algorithm, wanted=shlex.quote(wanted)) if wanted else "",
            first_mode=f'chmod {attributes.mode_from(0o644):o} "$new"',
            attributes=attributes.script('"$new"'),
        )
        if not target.check_mode:
            output = yield Change(CURL + script, redact(f"download {url}"), settings, timeout=_HOUR, use_proxy=True)
            changed = bool(output and output.text.strip())
        elif changed := not old or _would_differ(target, settings, options, f"{algorithm}sum", old.checksum):
            yield Change(script, redact(f"download {url}"))
    if old and not changed and (changes := attributes.changes(dest, old)):
        changed = True
        yield changes[0]
    return {"changed": changed, "dest": dest}


def _would_differ(target: Target, settings: str, options: str, summer: str, old: str) -> bool:
    said = target.read(
        f"{CURL}download --write-out '%{{stderr}}%{{http_code}}' {options} | {summer}", settings, timeout=_HOUR
    )
    return not said.stderr.endswith(b"304") and not said.text.startswith(old)


def _sum_in(sums: str, name: str) -> str:
    rows = [line.split(None, 1) for line in sums.splitlines() if line.strip()]
    for digest, *file in rows:
        if (len(rows) == 1 and not file) or (file and posixpath.basename(file[0].strip().lstrip("*")) == name):
            return digest
    raise ValueError(f"the file of checksums has none for {name}")


@task
def unarchive(
    target: Target,
    dest: HostPath,
    *,
    remote_src: bool = False,
    src: Annotated[str, AfterValidator(here_unless_remote)],
    creates: HostPath | None = None,
    extra_opts: Annotated[list[str], BeforeValidator(listed)] | None = None,
    owner: str | None = None,
    group: str | None = None,
    mode: Mode | None = None,
    validate_certs: bool = True,
) -> Work:
    """Unpack a tar or zip file into the folder `dest`. With `remote_src`, `src` is a path on the host, or a URL."""
    if creates and look(target, creates):
        return {"skipped": True, "msg": f"{creates} exists."}
    settings = {"DEST": dest, "SOURCE": "", "SHA1": "", "OPTIONS": shlex.join(extra_opts or ())}
    if not remote_src:
        stdin = content_of(Path(src))
        settings["SHA1"] = sha1(stdin)
    elif "://" in src:
        stdin = curl_settings(src, validate_certs)
    else:
        stdin, settings["SOURCE"] = "", target.expand(src)
    settings["SET_ATTRIBUTES"] = Attributes(owner, group, mode).script('"$path"')
    script = (CURL if "://" in src else "") + script_in("tasks.general", "unarchive.sh", **settings)
    summary = redact(f"unpack {posixpath.basename(src)} in {dest}")
    if not target.check_mode:
        output = yield Change(script, summary, stdin, timeout=_HOUR, use_proxy=True)
        return {"changed": bool(output and output.text.strip()), "dest": dest}
    if (
        not (compared := target.read(f"ONLY_COMPARE=yes\n{script}", stdin, check=False, timeout=_HOUR)).ok
        or compared.text
    ):
        yield Change(script, summary)
    return {"dest": dest}
