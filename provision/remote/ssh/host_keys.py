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

    def install(self, client: paramiko.SSHClient, host: Host, hop: SshHop) -> None:
        """Make the client accept only this host's keys, and ask for a key type that is known."""
        known = self._known(hop)
        for _, key in known:
            client.get_host_keys().add(
                hop.address if hop.port == 22 else f"[{hop.address}]:{hop.port}", key.get_name(), key
            )
        client.set_missing_host_key_policy(_FirstContact(self, host, hop))

    def changed(self, host: Host, hop: SshHop, offered: paramiko.PKey) -> UnreachableError:
        files = dict.fromkeys(file for file, _ in self._known(hop))
        forget = "".join(f'\n  ssh-keygen -R "{hop.known_as}" -f "{file}"' for file in files)
        return UnreachableError(
            f"{host.name}: the host key of {hop.known_as} has changed to {offered.fingerprint}. Another machine "
            f"may be answering in its place. If you recreated it, forget the old key:{forget}",
            [host.name],
        )

    def accept_new(self, host: Host, hop: SshHop, key: paramiko.PKey) -> None:
        if hop.strict:
            raise UnreachableError(
                f"{host.name}: the host key of {hop.known_as} ({key.fingerprint}) is not in {self._files(hop)[0]}, "
                "and host_keys is strict. Log in once with ssh to add it.",
                [host.name],
            )
        with self._lock, self.own_file.open("a", encoding="utf-8") as file:
            if known := [other for _, other in self._known(hop)]:  # Hosts meet their jump host all at once.
                if key in known:
                    return
                raise self.changed(host, hop, key)
            file.write(f"{hop.known_as} {key.get_name()} {key.get_base64()}\n")
        self.note(f"First contact with {hop.known_as}, for {host.name}: remembering its host key, {key.fingerprint}.")

    def _files(self, hop: SshHop) -> list[Path]:
        usual = [Path.home() / ".ssh" / "known_hosts", Path("/etc/ssh/ssh_known_hosts")]
        return [*(hop.known_hosts or usual), self.own_file]

    def _known(self, hop: SshHop) -> list[tuple[Path, paramiko.PKey]]:
        """The keys in the first file that knows the host."""
        for file in self._files(hop):
            if keys := [(file, key) for key in _keys_in(file, hop.known_as)]:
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
    hop: SshHop

    def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
        self.keys.accept_new(self.host, self.hop, key)
