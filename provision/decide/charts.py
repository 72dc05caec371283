"""Compare a chart with its release, and get it ready if the two differ."""

import hashlib
import re
from collections.abc import Callable, Mapping
from typing import Any

from provision.cache.chart_versions import suits
from provision.cache.charts import get_chart, own_content
from provision.files.yaml_file import suggestion
from provision.model.charts import (
    OWNER_LABEL,
    SOURCE_LABEL,
    ChartSettings,
    InstalledRelease,
    ReleaseOwner,
    WantedRelease,
)
from provision.model.documents import Document
from provision.model.errors import InputError
from provision.model.fields import DownloadSettings

# Nothing else is filled in, since values often hold templates of their own, for Helm or for the application.
_FACT = re.compile(r"\{\{\s*cluster\.(\w+)\s*\}\}")


def wanted_release(
    chart: ChartSettings,
    owner: ReleaseOwner,
    values: Document,
    installed: InstalledRelease | None,
    is_whole: Callable[[InstalledRelease], bool],
    downloads: DownloadSettings,
) -> WantedRelease:
    """A release that is as it should be needs no download."""
    digest = hashlib.sha256(own_content(chart) if chart.is_local else chart.source.encode()).hexdigest()[:32]
    same = installed if installed and installed.labels.get(SOURCE_LABEL) == digest else None
    if (
        same
        and (same.status, same.labels.get(OWNER_LABEL), same.values) == ("deployed", owner, values)
        and suits(same.version, chart.version)
        and is_whole(same)
    ):
        return WantedRelease(chart, owner, digest, values, installed, None)
    # With no `version`, new values must not bring a new chart along, nor must another place to get it from.
    keep = installed.version if installed and (same or chart.source.endswith(f"/{installed.chart}")) else None
    return WantedRelease(chart, owner, digest, values, installed, get_chart(chart, downloads, keep))


def with_facts(value: Any, facts: Callable[[], Mapping[str, Any]]) -> Any:
    """Fill in each {{ cluster.NAME }}. One that stands alone keeps its type, so that a port stays a number."""

    def fact(found: re.Match[str]) -> Any:
        if found[1] not in facts() and (hint := suggestion(found[1], facts(), likeness=0.7)):
            raise InputError(f"A chart's values name cluster.{found[1]}, which provision does not have.{hint}")
        return facts().get(found[1], found[0])

    if isinstance(value, dict):
        return {key: with_facts(item, facts) for key, item in value.items()}
    if isinstance(value, list):
        return [with_facts(item, facts) for item in value]
    if not isinstance(value, str):
        return value
    return fact(whole) if (whole := _FACT.fullmatch(value)) else _FACT.sub(lambda found: str(fact(found)), value)
