"""Helm charts: what the user asks for, what the cluster has, and what a run is to do about it."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, ValidationInfo, model_validator

from provision.model.documents import Document
from provision.model.fields import Settings, local_path, shaped, split_credentials

# Labels on the releases that provision installed.
OWNER_LABEL, SOURCE_LABEL = "provision-owner", "provision-source"
ReleaseOwner = Literal["charts", "cni", "playbook"]
STUCK_STATES = ("pending-install", "pending-upgrade", "pending-rollback", "uninstalling")

_PART = "[a-z0-9]([a-z0-9-]*[a-z0-9])?"
_SHAPE = "lower-case letters, digits and dashes"
ReleaseName = Annotated[str, shaped(rf"(?=.{{1,53}}$){_PART}(\.{_PART})*", f"a release's name: use up to 53 {_SHAPE}")]
NamespaceName = Annotated[str, shaped(rf"(?=.{{1,63}}$){_PART}", f"a namespace's name: use up to 63 {_SHAPE}")]
ChartRepository = Annotated[str, shaped(r"(https?|oci)://[^\s\"'\\#]+", "a URL that starts with https:// or oci://")]


def _located(chart: str, info: ValidationInfo) -> str:
    if "://" in chart and not re.fullmatch(r"(https?://\S+|oci://[\w.:-]+/[\w./:+-]+(@sha256:[0-9a-f]{64})?)", chart):
        raise ValueError("write the address like oci://ghcr.io/owner/chart, with no login, or as an archive's URL")
    if info.data.get("repo"):
        if "://" in chart:
            raise ValueError("an address needs no `repo`")
        return chart.rpartition("/")[2]  # Instructions say bitnami/nginx, after their own name for the repository.
    return chart if "://" in chart else str(local_path(Path(chart), info))


def _values(given: Any, info: ValidationInfo) -> tuple[Document | Path, ...]:
    parts = given if isinstance(given, list | tuple) else [] if given is None else [given]
    if not all(isinstance(part, dict | str | Path) for part in parts):
        raise ValueError("expected keys and values, the path of a file of them, or a list of those")
    return tuple(part if isinstance(part, dict) else local_path(Path(part), info) for part in parts)


ChartValues = Annotated[
    tuple[Document | Path, ...], PlainValidator(_values, json_schema_input_type=Document | str | list[Any] | None)
]


class ChartSettings(Settings):
    name: ReleaseName
    """The name of the release, which is what Helm calls an installed chart."""
    repo: ChartRepository | None = Field(None, repr=False)
    """The URL of the repository that has the chart. It may hold a user and a password."""
    chart: Annotated[str, Field(min_length=1, repr=False), AfterValidator(_located)]
    """Its name in `repo`, an `oci://` reference, the URL of an archive, or the path of a folder or an archive."""
    version: Annotated[str | None, BeforeValidator(lambda given: str(given).strip() if given else None)] = None
    """A version such as `1.2.3`, or a range such as `1.2` or `^1.2`. By default the installed one, or the newest."""
    namespace: NamespaceName = "default"
    """Where its objects go. It is made if need be."""
    values: ChartValues = Field((), repr=False)
    """The chart's settings: keys and values, the path of a file of them, or a list of those, of which the last wins."""

    @model_validator(mode="before")
    @classmethod
    def _an_empty_key_says_nothing(cls, given: Any) -> Any:
        return {key: value for key, value in given.items() if value is not None} if isinstance(given, dict) else given

    @property
    def is_local(self) -> bool:
        return not self.repo and "://" not in self.chart

    @property
    def source(self) -> str:
        """Where it comes from, with no password or token."""
        place = f"{self.repo.partition('?')[0].rstrip('/')}/{self.chart}" if self.repo else self.chart
        return place if self.is_local else split_credentials(place.partition("?")[0])[0]


@dataclass(frozen=True)
class ChartArchive:
    """A chart as Helm packs it."""

    name: str
    version: str
    content: bytes = field(repr=False)
    downloads: Mapping[tuple[str, str], bytes] = field(default_factory=dict, repr=False)
    """Itself, or the dependencies of a folder, by source and version. A bundle has to hold these."""


@dataclass(frozen=True)
class InstalledRelease:
    """Its latest revision."""

    name: str
    namespace: str
    status: str
    chart: str
    version: str
    labels: Mapping[str, str]
    values: Document = field(repr=False)
    objects: tuple[Document, ...] = field(repr=False)


@dataclass(frozen=True)
class StuckRelease:
    name: str
    namespace: str
    status: str
    revision: str


@dataclass(frozen=True)
class WantedRelease:
    settings: ChartSettings
    owner: ReleaseOwner
    source_digest: str
    """Of a local chart's files, or else of where the chart comes from."""
    values: Document = field(repr=False)
    installed: InstalledRelease | None
    archive: ChartArchive | None
    """None if the release is as it should be."""


@dataclass(frozen=True)
class Charts:
    """For a lab that uses Helm."""

    wanted: tuple[WantedRelease, ...]
    retired: tuple[InstalledRelease, ...]
    objects_of: Callable[[WantedRelease], Sequence[Document]]
    """Only Helm can tell, so a chart that is still to be installed has none until a control plane has Helm."""
    awaits_helm: bool
