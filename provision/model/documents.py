"""Plain data as YAML and JSON hold it."""

from collections.abc import Mapping
from typing import Any

Document = dict[str, Any]


def merged(base: Mapping[str, Any], override: Mapping[str, Any]) -> Document:
    """Lay one document over another. Mappings merge key by key; any other value replaces."""
    result = dict(base)
    for key, value in override.items():
        both_mappings = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if both_mappings else value
    return result


def dig(document: Any, *path: str, default: Any = None) -> Any:
    """The value at a path of keys, or the default where any part is missing."""
    for key in path:
        if not isinstance(document, Mapping) or document.get(key) is None:
            return default
        document = document[key]
    return document
