"""Read Kubernetes manifests from files and URLs."""

import json
from pathlib import Path
from typing import Any

import yaml

from provision.files.downloads import check_digest, download
from provision.files.text import read_text
from provision.files.yaml_limits import check_size
from provision.model.documents import Document, dig
from provision.model.errors import InputError
from provision.model.fields import is_url
from provision.model.limits import MANIFEST_VALUES
from provision.model.secrets import redact
from provision.model.spec import Manifest
from provision.model.upstream import Component


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Keeps as text what YAML 1.1 would turn into base 60, or into something that JSON does not have."""

    def resolve(self, kind: type[yaml.Node], value: str | None, implicit: object) -> str:
        tag: str = super().resolve(kind, value, implicit)
        return "tag:yaml.org,2002:str" if value and ":" in value else tag


for _tag in ("timestamp", "value", "binary"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda loader, node: node.value)


def read_manifest(source: str, sha256: str | None = None, cache_name: str | None = None) -> Manifest:
    path = download(source, sha256, cache_name) if is_url(source) else Path(source)
    text = read_text(path)
    check_digest(source, path.read_bytes(), sha256)
    return parse_manifest(redact(source), text)


def read_component(component: Component) -> list[Document]:
    return [item for one in component.manifests for item in read_manifest(one.url, one.sha256, one.file_name).objects]


def parse_manifest(source: str, text: str) -> Manifest:
    check_size(source, text, MANIFEST_VALUES)
    try:
        documents: list[Any] = [document for document in yaml.load_all(text, _Loader) if document is not None]
        json.dumps(documents)  # As they are sent.
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        raise InputError(f"{source}{line}: this is not valid YAML: {getattr(error, 'problem', error)}.") from None
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"{source} holds a value that Kubernetes cannot take: {error}.") from None
    objects: list[Document] = []
    for document in documents:
        items = dig(document, "items", default=[])
        objects += items if dig(document, "kind") == "List" and isinstance(items, list) else [document]
    if not objects:
        raise InputError(f"{source} holds no Kubernetes object.")
    for number, item in enumerate(objects, 1):
        if not (dig(item, "apiVersion") and dig(item, "kind") and dig(item, "metadata", "name")):
            raise InputError(f"{source}: object {number} needs apiVersion, kind and metadata.name.")
    return Manifest(source, tuple(objects))
