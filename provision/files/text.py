"""Read a text file as editors and PowerShell save it, and write one that may hold secrets."""

import codecs
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from provision.model.errors import InputError
from provision.model.limits import FILE_MB, SETTINGS_MB

NO_BREAK_SPACE = "a no-break space (U+00A0), as in text copied from a web page; type a plain space in its place"


def read_settings(path: Path) -> str:
    """An inventory or a playbook, whose readers are slow enough to need a lower limit."""
    return read_text(path, SETTINGS_MB)


def read_text(path: Path, most_mb: int = FILE_MB) -> str:
    """UTF-8 or UTF-16, with or without a BOM, and with any line ending."""
    try:
        with path.open("rb") as file:
            raw = file.read(most_mb * 2**20 + 1)
        if len(raw) > most_mb * 2**20:
            raise InputError(f"{path} is larger than {most_mb} MB, the most that provision reads of such a file.")
        text = raw.decode(_encoding(raw))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None
    text = re.sub(r"(?<!\r)\r+\n", "\n", text).replace("\r", "\n")
    text = text.removesuffix("\x1a")  # `copy a + b` on Windows ends a file so.
    text = re.sub("(?m)^\ufeff+", "", text)  # Files that were joined have a BOM each.
    if odd := re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]", text):
        line = text.count("\n", 0, odd.start()) + 1
        raise InputError(f"{path}, line {line}: it has the control character {odd[0]!r}. Save it as plain UTF-8 text.")
    return text


def _encoding(raw: bytes) -> str:
    if raw.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return {0: "utf-16-be", 1: "utf-16-le"}.get(raw[:2].find(0), "utf-8")


def check_folder_of(path: Path) -> None:
    """Before long work that ends in writing this file."""
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise InputError(f"Cannot write {path}: {path.parent} is not a folder that you can write to.")


def write_private(path: Path, content: bytes) -> None:
    with private_file(path) as file:
        file.write(content)


@contextmanager
def private_file(path: Path) -> Iterator[BinaryIO]:
    """Replace a file in one step, readable by its owner alone."""
    path = path.resolve()
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, partial = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        if path.exists() and hasattr(os, "chown") and os.geteuid() == 0:  # Under sudo, the file stays its user's.
            os.chown(partial, path.stat().st_uid, path.stat().st_gid)
        Path(partial).replace(path)
    finally:
        Path(partial).unlink(missing_ok=True)
