"""Private key files, which may be encrypted."""

import base64
import re
from collections.abc import Iterable
from pathlib import Path

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from paramiko.pkey import UnknownKeyType
from pydantic import SecretStr

from provision.model.errors import InputError


def read_key(path: Path, passphrase: SecretStr | None = None) -> paramiko.PKey | None:
    """None for a key that only an agent can use: an encrypted one, a hardware one, or just its public half."""
    try:
        secret = passphrase.get_secret_value().encode() if passphrase else None
        return paramiko.PKey.from_path(path, secret)  # type: ignore[arg-type]  # It wants bytes.
    except OSError as error:
        raise InputError(f"Cannot read the SSH key {path}: {error.strerror}.") from None
    except (TypeError, ValueError, UnsupportedAlgorithm, paramiko.SSHException, UnknownKeyType):
        if is_encrypted(path) or re.search(rb"^\0{3}.(ssh|ecdsa)-|sk-.*@openssh.com", _decoded(path), re.DOTALL):
            return None
        raise InputError(f"{path} is not a private SSH key (RSA, ECDSA or Ed25519, in OpenSSH's format).") from None


def is_key(path: Path) -> bool:
    try:
        read_key(path)
    except InputError:
        return False
    return True


def is_encrypted(path: Path) -> bool:
    return b"ENCRYPTED" in path.read_bytes() or b"bcrypt" in _decoded(path)[:64]


def agent_key_for(path: Path, agent: Iterable[paramiko.AgentKey]) -> paramiko.AgentKey | None:
    """OpenSSH leaves the public half readable: inside the key's file, and beside it."""
    public = _decoded(path) + _decoded(path.with_name(f"{path.name}.pub"))
    return next((key for key in agent if key.asbytes() in public), None)


def _decoded(path: Path) -> bytes:
    try:
        text = path.read_text(encoding="utf-8")
        return base64.b64decode(re.sub("-----.*-----", "", text) if text.startswith("-----") else text.split()[1])
    except (OSError, ValueError, IndexError):
        return b""
