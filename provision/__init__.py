"""Turn machines that answer SSH into a kubeadm cluster, and prove that it works. `library` lists the interface."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from provision.library import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        # Loaded on first use, so that `provision --help` does not wait for the SSH stack.
        exports = {key: value for key, value in vars(import_module("provision.library")).items() if key[0] != "_"}
        if name not in (*exports, "__all__"):
            raise AttributeError(f"module 'provision' has no attribute {name!r}")
        return sorted(exports) if name == "__all__" else exports[name]
