"""Symbolic links."""

import shlex
from collections.abc import Iterator

from provision.engine.task import task
from provision.model.change import Change, Run


@task
def symlink(path: str, target: str) -> Iterator[Change]:
    """Make `path` a symbolic link to `target`."""
    is_right = f'[ "$(readlink -- {shlex.quote(path)})" = {shlex.quote(target)} ]'
    yield Run("ln", "-sfT", "--", target, path, unless=is_right)
