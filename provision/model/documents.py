"""Plain data as YAML and JSON hold it: look into a document, compare two, and carry an edit over to a third."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

Document = dict[str, Any]
KeyPath = tuple[str, ...]
_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_DURATION = r"(\d+(?:\.\d+)?)([mun]?s|m|h)"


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


def carried(old: Any, new: Any, live: Any, *, insist: bool) -> Any:
    """`live`, with whatever changed from `old` to `new`. None stands for a value that is not there.

    Without `insist`, a value that is neither the old one nor missing is somebody else's, and stays.
    """
    if old == new:
        return live
    if not (parts := _by_name(old, new, live)):
        if insist:  # kubeadm leaves out most of what is false or empty.
            return live if _is_same(new, live) or (live is None and not new) else new
        return new if not _is_same(new, live) and (_is_same(old, live) or live is None) else live
    before, after, now = parts
    each = ((name, carried(before.get(name), after.get(name), now.get(name), insist=insist)) for name in now | after)
    result = {name: value for name, value in each if value is not None or now.get(name, ...) is None}
    if result == now:
        return live
    if not result and new is None:
        return None
    if any(isinstance(value, list) for value in (old, new, live)):
        return [item for same in result.values() for item in (same if isinstance(same, tuple) else [same])]
    return result


def differences(old: Any, new: Any, place: KeyPath = ()) -> Iterator[KeyPath]:
    """Where two documents differ. A flag's name counts as a key."""
    if parts := _by_name(old, new):
        before, after = parts
        for name in before | after:
            yield from differences(before.get(name), after.get(name), (*place, name))
    elif old != new:
        yield place


def _by_name(*values: Any) -> list[dict[str, Any]] | None:
    """Mappings as they are, and lists of flags or named things as mappings. None for any other values."""
    given = [value for value in values if value is not None]
    if given and all(isinstance(value, dict) for value in given):
        return [value or {} for value in values]
    if not all(isinstance(value, list) for value in given):
        return None
    items = [item for value in given for item in value]
    are_named = items and all(isinstance(item, dict) and "name" in item for item in items)
    is_a_command = all(isinstance(item, str) for item in items) and any(item.startswith("--") for item in items)
    return [_grouped(value or []) for value in values] if are_named or is_a_command else None


def _grouped(items: list[Any]) -> dict[str, Any]:
    """A flag that is given several times becomes one value, a tuple."""
    groups: dict[str, list[Any]] = {}
    for item in items:
        groups.setdefault(item["name"] if isinstance(item, dict) else item.partition("=")[0], []).append(item)
    return {name: same[0] if len(same) == 1 else tuple(same) for name, same in groups.items()}


def _is_same(ours: Any, live: Any) -> bool:
    """kubeadm writes 2m as 2m0s."""
    return bool(ours == live or _seconds(ours) == _seconds(live) != -1)


def _seconds(value: Any) -> float:
    if not re.fullmatch(f"({_DURATION})+", str(value)):
        return -1
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_DURATION, value))
