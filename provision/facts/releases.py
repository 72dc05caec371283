"""Helm's releases. They are read from Helm's own records, so that this works where no Helm is installed."""

import base64
import gzip
import json
import re
import shlex
import zlib
from collections.abc import Iterator
from contextlib import suppress

from provision.files.manifests import parse_manifest
from provision.model.charts import STUCK_STATES, InstalledRelease, StuckRelease
from provision.model.documents import Document, dig
from provision.model.errors import InputError
from provision.model.objects import api_group, identity
from provision.model.paths import KUBECTL
from provision.remote.shell import ScriptRunner

_LABELS = " ".join(f"{{.metadata.labels.{key}}}" for key in ("name", "status", "version"))
LIST_REVISIONS = (
    *("get", "secrets", "--all-namespaces", "--selector=owner=helm,status!=superseded"),
    f'--output=jsonpath={{range .items[*]}}{{.metadata.namespace}} {_LABELS}{{"\\n"}}{{end}}',
)
"""kubectl's arguments for what `stuck_releases` reads. No value leaves the control plane that way."""
_MAY_DELETE_THEMSELVES = ("Job", "Pod")


def observe_releases(shell: ScriptRunner) -> dict[tuple[str, str], InstalledRelease]:
    """By namespace and name."""
    command = f"{KUBECTL} --request-timeout=60s {shlex.join(LIST_REVISIONS[:-1])} --output=json"
    releases = _releases(json.loads(shell.run(command, log_as="list Helm's releases").stdout)["items"])
    latest = {(release.namespace, release.name): release for _, release in sorted(releases, key=lambda pair: pair[0])}
    return {key: release for key, release in latest.items() if release.status != "uninstalled"}


def _releases(secrets: list[Document]) -> Iterator[tuple[int, InstalledRelease]]:
    for secret in secrets:
        with suppress(LookupError, TypeError, ValueError, OSError, EOFError, zlib.error):  # Helm skips such one too.
            record = json.loads(gzip.decompress(base64.b64decode(base64.b64decode(secret["data"]["release"]))))
            namespace = secret["metadata"]["namespace"]
            release = InstalledRelease(
                name=record["name"],
                namespace=namespace,
                status=record["info"]["status"],
                chart=dig(record, "chart", "metadata", "name", default=""),
                version=dig(record, "chart", "metadata", "version", default=""),
                labels=secret["metadata"]["labels"],
                values=record.get("config") or {},
                objects=objects_in(record.get("manifest", ""), namespace),
            )
            yield record["version"], release


def objects_in(manifest: str, namespace: str) -> tuple[Document, ...]:
    """Of what Helm has rendered, each with its namespace."""
    objects: list[Document] = []
    for document in re.split(r"(?m)^---$", manifest):
        with suppress(InputError):  # Helm takes a file with no object, and an object that has its name made up for it.
            objects += parse_manifest("the chart", document).objects
    for item in objects:
        item["metadata"]["namespace"] = item["metadata"].get("namespace") or namespace
    return tuple(objects)


def is_whole(shell: ScriptRunner, release: InstalledRelease) -> bool:
    """Whether nobody has deleted an object of it."""
    lasting = {
        (api_group(item), *identity(item)): item
        for item in release.objects
        if item["kind"] not in _MAY_DELETE_THEMSELVES
    }
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": list(lasting.values())})
    command, what = f"{KUBECTL} --request-timeout=60s get -f - -o name", f"look for the objects of {release.name}"
    return not lasting or shell.run(command, listed, check=False, log_as=what).ok


def stuck_releases(listed: str) -> tuple[StuckRelease, ...]:
    rows = [row for row in map(str.split, listed.splitlines()) if len(row) == 4 and row[3].isdecimal()]
    latest = {
        (namespace, name): StuckRelease(name, namespace, status, revision)
        for namespace, name, status, revision in sorted(rows, key=lambda row: int(row[3]))
    }
    return tuple(release for release in latest.values() if release.status in STUCK_STATES)
