"""Files from the top of the repository, which a wheel carries inside the package."""

from importlib.resources import files
from pathlib import Path


def shipped(name: str) -> Path:
    package = Path(str(files("provision")))
    return package / name if (package / name).exists() else package.parent / name  # The second is a checkout.
