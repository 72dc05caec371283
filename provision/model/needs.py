"""What a change would download. This computer can bring it to the host first, from its cache or from a bundle."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from provision.model.fields import Mirrors
from provision.model.host_facts import System
from provision.model.runtimes import Runtime
from provision.model.upstream import ReleaseFile, Site


@dataclass(frozen=True)
class ReleaseFiles:
    files: tuple[ReleaseFile, ...]
    """Their paths may hold `$tag`."""
    optional: tuple[ReleaseFile, ...]
    """Those among them that a mirror may lack."""
    mirrors: Mirrors = field(repr=False)
    tag: str | tuple[Site, str] = ""
    """The tag itself, or the site and path of the file that names it."""


@dataclass(frozen=True)
class Packages:
    system: System
    arguments: tuple[str, ...]
    """Those of `apt-get install`."""
    unless: str | None = None
    """A script that changes nothing, and succeeds if the change will do without them."""
    instead: ReleaseFiles | None = None
    """What the change turns to if apt refuses the repository."""
    refusal: str = ""
    """A pattern in what apt then says."""


@dataclass(frozen=True)
class SigningKey:
    keyring: str


@dataclass(frozen=True)
class Images:
    architecture: str
    runtime: Runtime
    names: tuple[str, ...]
    mirrors: Mapping[str, str] = field(repr=False)
    pull_each_line: str
    """The command by which the node pulls those that it was not brought."""
    of_the_release: tuple[str, ...] = ()
    """More that it will need, less their tag, which is the version that is still to be installed."""


Need = ReleaseFiles | Packages | SigningKey | Images
