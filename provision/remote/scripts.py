"""How a script gets to a host's shell."""

import base64
import shlex
from importlib.resources import files

# A script arrives as one line of standard input, so no login shell can misread it and no process list shows it; the
# rest of the input is the script's own. A line that a lost connection cut short is not run.
READ_AND_RUN = 'read -r script && eval "$(echo "$script" | base64 -d)"'


def as_line(script: str) -> bytes:
    return base64.b64encode(script.encode(errors="surrogateescape")) + b"\n"


def script_in(package: str, *names: str, **settings: str) -> str:
    """Scripts that are kept in a package, after the shell variables that they read."""
    texts = (files(f"provision.{package}").joinpath(name).read_text(encoding="utf-8") for name in names)
    return "\n".join([*(f"{key}={shlex.quote(value)}" for key, value in settings.items()), *texts])
