"""Files on this computer that may hold secrets."""

import os
import tempfile
from pathlib import Path


def write_private(path: Path, content: bytes) -> None:
    """Replace a file in one step, readable by its owner alone."""
    path = path.resolve()
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, partial = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        if path.exists() and hasattr(os, "chown") and os.geteuid() == 0:  # Under sudo, the file stays its user's.
            os.chown(partial, path.stat().st_uid, path.stat().st_gid)
        Path(partial).replace(path)
    finally:
        Path(partial).unlink(missing_ok=True)
