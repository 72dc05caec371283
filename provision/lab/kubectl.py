"""The user's own kubectl command, run on a control plane as if it ran on this computer."""

import io
import secrets
import shlex
import shutil
import tarfile
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from tempfile import TemporaryFile

from provision.lab.kubectl_files import KubectlCall, place_of
from provision.model.errors import InputError, ProvisionError
from provision.model.paths import ADMIN_CONF
from provision.remote.shell import Shell, failure
from provision.remote.ssh.channel import Streams, UserEnd

_CHUNK = 2**20
_TRANSFER_SECONDS = 3600
# `kubectl config` writes to its kubeconfig, so it gets a copy. That lasts as long as the admin's credentials do.
_WITH_KUBECONFIG = f"""\
[ -e {ADMIN_CONF} ] || {{ echo 'There is no cluster. `provision up` builds one.' >&2; exit 1; }}
export KUBECONFIG=/root/.kube/provision-$(sha256sum < {ADMIN_CONF} | cut -c 1-12)
if [ ! -e $KUBECONFIG ]; then
    install -D -m 600 {ADMIN_CONF} /root/.kube/new.$$ && mv /root/.kube/new.$$ $KUBECONFIG
    find /root/.kube -maxdepth 1 -name 'provision-????????????' ! -path $KUBECONFIG -delete
fi"""


def read_call(words: tuple[str, ...]) -> KubectlCall:
    call = KubectlCall(words)
    if call.command in ("port-forward", "proxy"):
        raise InputError(f"`kubectl {call.command}` would listen on the node. `provision forward` listens here.")
    return call


def with_admin_conf(planes: list[Shell]) -> Shell:
    """Of several control planes, one may be wrecked, or yet to join."""
    return next((shell for shell in planes[:-1] if shell.run(f"test -e {ADMIN_CONF}", check=False).ok), planes[-1])


def run_kubectl(shell: Shell, call: KubectlCall, user: UserEnd) -> int:
    copies = f"/var/tmp/provision-kubectl-{secrets.token_hex(8)}"
    here, remove = shlex.quote(f"{copies}/{place_of(Path())}"), f"rm -rf {copies}"
    # The node removes the copies itself, also if the connection is lost. They may hold secrets.
    on_exit = "" if call.writes else f"trap '{remove}' EXIT; trap exit HUP INT TERM PIPE"
    enter = f"{on_exit}\n(umask 077; mkdir -p {here})\ncd {here}"
    script = f"{enter}\n{_WITH_KUBECONFIG}\nkubectl {shlex.join(call.words)}"
    try:
        if call.reads or call.writes:
            _send(shell, call, copies)
        if isinstance(user, Streams):
            status = shell.stream(script, user.stdin if call.wants_input else (), user.stdout, user.stderr)
        else:
            with user as terminal:
                status = shell.attach(script, terminal)
        if call.writes and not status:
            _fetch(shell, call.writes, copies)
        return status
    finally:
        if call.reads or call.writes:
            with suppress(ProvisionError):
                shell.run(remove, check=False)


def _send(shell: Shell, call: KubectlCall, copies: str) -> None:
    # Where a copy from a pod lands depends on what is there.
    folders = [folder for folder in (call.writes, call.writes.parent) if folder.is_dir()] if call.writes else []
    with TemporaryFile() as packed:
        with tarfile.open(fileobj=packed, mode="w") as archive:
            for path in sorted({*call.reads, *folders}):
                _pack(archive, path)
        packed.seek(0)
        content = iter(partial(packed.read, _CHUNK), b"")
        output = shell.feed(f"mkdir -m 700 {copies}\ntar -xm -C {copies}", content, "send files", _TRANSFER_SECONDS)
    if not output.ok:
        raise failure(output, "receiving the files for kubectl")


def _pack(archive: tarfile.TarFile, path: Path) -> None:
    entry = tarfile.TarInfo(str(place_of(path)))
    try:
        entry.mode = path.stat().st_mode & 0o777
        if path.is_dir():
            entry.type = tarfile.DIRTYPE
            if entry.name != ".":  # The folder of copies keeps its own mode.
                archive.addfile(entry)
            return
        with path.open("rb") as file:
            content = file if path.is_file() else io.BytesIO(file.read())  # A pipe, as from the shell's <(...).
            entry.size = content.seek(0, io.SEEK_END)
            content.seek(0)
            archive.addfile(entry, content)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def _fetch(shell: Shell, target: Path, copies: str) -> None:
    """Only files and folders are taken, and only below the target, whatever the pod has sent."""
    place = PurePosixPath(copies, place_of(target))
    with TemporaryFile() as packed:
        pack = f"cd {shlex.quote(str(place.parent))} && tar -c -- {shlex.quote(place.name)}"
        if shell.stream(pack, (), packed.write, len, what="fetching the copy"):
            raise InputError(f"kubectl copied nothing to {target}.")
        packed.seek(0)
        with tarfile.open(fileobj=packed) as archive:
            for entry in archive:
                path = target.joinpath(*PurePosixPath(entry.name).parts[1:])
                if not path.resolve().is_relative_to(target.resolve()):
                    raise InputError(f"{entry.name} would land outside {target}.")
                try:
                    if entry.isdir():
                        path.mkdir(parents=True, exist_ok=True)
                    elif entry.isfile() and (content := archive.extractfile(entry)):
                        with path.open("wb") as file:
                            shutil.copyfileobj(content, file)
                except OSError as error:
                    raise InputError(f"Cannot write {path}: {error.strerror}.") from None
