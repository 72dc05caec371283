"""Check host keys, which Fabric by itself does not."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import paramiko
from paramiko.hostkeys import HostKeyEntry, InvalidHostKey

from provision.model.errors import UnreachableError
from provision.model.hosts import Host
from provision.remote.ssh.route import SshHop


@dataclass
class HostKeys:
    """The user's known_hosts is only read. Keys seen for the first time go in the lab's own file."""

    own_file: Path
    note: Callable[[str], None]
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def install(self, client: paramiko.SSHClient, host: Host, stop: SshHop) -> None:
        """Make the client accept only this host's keys, and ask for a key type that is known."""
        known = self._known(stop)
        for _, key in known:
            client.get_host_keys().add(
                stop.address if stop.port == 22 else f"[{stop.address}]:{stop.port}", key.get_name(), key
            )
        client.set_missing_host_key_policy(_FirstContact(self, host, stop))

    def changed(self, host: Host, stop: SshHop, offered: paramiko.PKey) -> UnreachableError:
        files = dict.fromkeys(file for file, _ in self._known(stop))
        forget = "".join(f'\n  ssh-keygen -R "{stop.known_as}" -f "{file}"' for file in files)
        return UnreachableError(
            f"{host.name}: the host key of {stop.known_as} has changed to {offered.fingerprint}. Another machine "
            f"may be answering in its place. If you recreated it, forget the old key:{forget}",
            [host.name],
        )

    def accept_new(self, host: Host, stop: SshHop, key: paramiko.PKey) -> None:
        if stop.strict:
            raise UnreachableError(
                f"{host.name}: the host key of {stop.known_as} ({key.fingerprint}) is not in {self._files(stop)[0]}, "
                "and host_keys is strict. Log in once with ssh to add it.",
                [host.name],
            )
        with self._lock, self.own_file.open("a", encoding="utf-8") as file:
            if known := [other for _, other in self._known(stop)]:  # Hosts meet their jump host all at once.
                if key in known:
                    return
                raise self.changed(host, stop, key)
            file.write(f"{stop.known_as} {key.get_name()} {key.get_base64()}\n")
        self.note(f"First contact with {stop.known_as}, for {host.name}: remembering its host key, {key.fingerprint}.")

    def _files(self, stop: SshHop) -> list[Path]:
        usual = [Path.home() / ".ssh" / "known_hosts", Path("/etc/ssh/ssh_known_hosts")]
        return [*(stop.known_hosts or usual), self.own_file]

    def _known(self, stop: SshHop) -> list[tuple[Path, paramiko.PKey]]:
        """The keys in the first file that knows the host."""
        for file in self._files(stop):
            if keys := [(file, key) for key in _keys_in(file, stop.known_as)]:
                return keys
        return []


def _keys_in(file: Path, known_as: str) -> Iterator[paramiko.PKey]:
    # Line by line, because paramiko gives up on a whole file at one line that it cannot read.
    for line in file.read_text(encoding="utf-8", errors="replace").splitlines() if file.is_file() else ():
        try:
            entry = None if line.lstrip().startswith(("#", "@")) else HostKeyEntry.from_line(line.strip())
            if entry and entry.key and any(_is_name_of(known_as, name) for name in entry.hostnames or ()):
                yield entry.key
        except (InvalidHostKey, paramiko.SSHException, ValueError, AssertionError):
            continue


def _is_name_of(known_as: str, name: str) -> bool:
    return name == (paramiko.HostKeys.hash_host(known_as, name) if name.startswith("|1|") else known_as)


@dataclass
class _FirstContact(paramiko.MissingHostKeyPolicy):
    keys: HostKeys
    host: Host
    stop: SshHop

    def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
        self.keys.accept_new(self.host, self.stop, key)
