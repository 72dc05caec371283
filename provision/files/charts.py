"""Charts and their values as files on this computer."""

import gzip
import io
import json
import re
import tarfile
import zlib
from collections.abc import Iterator, Mapping
from functools import reduce
from pathlib import Path
from typing import Any

import yaml
from pathspec import GitIgnoreSpec

from provision.files.text import read_text
from provision.files.yaml_file import read_yaml
from provision.model.charts import ChartArchive, ChartSettings
from provision.model.documents import Document, dig, merged
from provision.model.errors import InputError
from provision.model.limits import FILE_MB

_NEVER_PACKED = (".git/", "templates/.*")


def read_values(chart: ChartSettings) -> Document:
    def read(part: Document | Path) -> Document:
        if isinstance(part, dict):
            return part
        file = read_yaml(part, typed_under=None, last_wins=True, root=("chart", "values"))
        if not isinstance(file.data, dict | None):
            raise file.error((), "a chart's values are keys and values (key: value)")
        return file.data or {}

    try:
        return dict(json.loads(json.dumps(reduce(merged, map(read, chart.values), dict[str, Any]()), allow_nan=False)))
    except (TypeError, ValueError):
        raise InputError(f"The values of {chart.name} hold something that is no text, number or list.") from None


def as_text_only(source: str, content: bytes | str) -> Any:
    """Parse one of Helm's own files, in which a version such as 1.10 has to stay as it is written."""
    try:
        return yaml.load(content, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    except yaml.YAMLError as error:
        raise InputError(f"{source} is not valid YAML: {getattr(error, 'problem', error)}.") from None


def read_archive(source: str, content: bytes) -> ChartArchive:
    try:
        with tarfile.open(fileobj=io.BytesIO(content), mode="r:gz") as archive:
            entry = next((one for one in archive if re.fullmatch(r"[^/]+/Chart\.yaml", one.name)), None)
            file = entry and archive.extractfile(entry)
            about = as_text_only(f"The Chart.yaml of {source}", file.read(2**20)) if file else None
    except (tarfile.TarError, OSError, EOFError, KeyError, zlib.error):
        about = None
    name, version = dig(about, "name"), dig(about, "version")
    if not (name and version and isinstance(name, str) and isinstance(version, str)):
        raise InputError(f"{source} is not a chart, which has a Chart.yaml with a name and a version.")
    return ChartArchive(name, version, content)


def check_chart_path(path: Path) -> None:
    if not (path.is_file() or (path / "Chart.yaml").is_file()):
        problem = f"{path} has no Chart.yaml" if path.is_dir() else f"There is no chart at {path}"
        raise InputError(f"{problem}. For a chart in a repository, give its URL as `repo`.")


def files_of_chart(folder: Path) -> dict[str, bytes]:
    """By their path in the folder, less what its .helmignore names."""
    rules = read_text(file).splitlines() if (file := folder / ".helmignore").exists() else []
    ignored, size = GitIgnoreSpec.from_lines([*map(str.strip, rules), *_NEVER_PACKED]), 0

    def walk(inner: Path) -> Iterator[tuple[str, bytes]]:
        nonlocal size
        for path in sorted(inner.iterdir()):
            name = path.relative_to(folder).as_posix()
            if ignored.match_file(f"{name}/" if path.is_dir() else name):
                continue
            if path.is_dir():
                yield from walk(path)
            elif path.is_file():
                if (size := size + path.stat().st_size) > FILE_MB * 2**20:
                    raise InputError(f"The chart {folder} is larger than {FILE_MB} MB. A .helmignore leaves files out.")
                yield name, path.read_bytes()

    return dict(walk(folder))


def packed(files: Mapping[str, bytes]) -> bytes:
    """The same files always give the same archive."""
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for name, data in sorted(files.items()):
            entry = tarfile.TarInfo(f"chart/{name}")
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return gzip.compress(content.getvalue(), mtime=0)
