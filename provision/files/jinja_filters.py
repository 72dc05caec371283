"""The filters and tests that Ansible adds to Jinja's own, as far as people use them."""

import base64
import hashlib
import json
import operator
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial, reduce, wraps
from itertools import product
from typing import Any

import yaml
from jinja2 import ChainableUndefined, StrictUndefined, Undefined

_TRUE, _FALSE = ("true", "yes", "on", "y", "t", "1"), ("false", "no", "off", "n", "f", "0")
_COMPARISONS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "=": "eq", "==": "eq", "!=": "ne", "<>": "ne"}


class NoValue(ChainableUndefined, StrictUndefined):
    """`a.b | default(1)` works without `a`; any other use is an error."""


OMIT = NoValue(hint="omit cannot be a part of a value")


def plain(value: Any) -> Any:
    """As lists and dicts. Anything undefined in it raises."""
    if isinstance(value, Undefined):
        return str(value)
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items() if item is not OMIT}
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return [plain(item) for item in value if item is not OMIT]
    return value


def as_flag(value: object) -> bool | None:
    """None if it reads as neither true nor false."""
    word = str(value).lower()
    return word in _TRUE if word in (*_TRUE, *_FALSE) else None


def flatten(items: Iterable[Any], levels: int | None = None, skip_nulls: bool = True) -> list[Any]:
    flat = []
    for item in items:
        if isinstance(item, list) and levels != 0:
            flat += flatten(item, levels and levels - 1, skip_nulls)
        elif item is not None or not skip_nulls:
            flat.append(item)
    return flat


def dict2items(mapping: dict[Any, Any], key_name: str = "key", value_name: str = "value") -> list[dict[str, Any]]:
    return [{key_name: key, value_name: value} for key, value in mapping.items()]


def _flags(ignorecase: bool = False, multiline: bool = False) -> int:
    return (re.IGNORECASE if ignorecase else 0) | (re.MULTILINE if multiline else 0)


def _regex_replace(value: object, pattern: str, replacement: str = "", count: int = 0, **flags: bool) -> str:
    return re.sub(pattern, replacement, str(value), count=count, flags=_flags(**flags))


def _regex_search(value: object, pattern: str, *groups: str, **flags: bool) -> str | list[str] | None:
    match = re.search(pattern, str(value), _flags(**flags))
    return match and ([match.expand(group) for group in groups] or match[0])


def _combine(*mappings: Any, recursive: bool = False) -> dict[Any, Any]:
    combined: dict[Any, Any] = {}
    for key, value in (item for mapping in flatten(mappings) for item in mapping.items()):
        merges = recursive and isinstance(value, dict) and isinstance(combined.get(key), dict)
        combined[key] = _combine(combined[key], value, recursive=True) if merges else value
    return combined


def _unique(items: Iterable[Any]) -> list[Any]:
    """A set would not take lists or mappings."""
    return list({repr(item): item for item in items}.values())


def _to_yaml(value: Any, **options: Any) -> str:
    return str(yaml.safe_dump(json.loads(json.dumps(value)), allow_unicode=True, **options)).removesuffix("...\n")


def _bytes(value: object) -> bytes:
    return str(value).encode(errors="surrogateescape")


def _hash(value: object, hashtype: str = "sha1") -> str:
    return hashlib.new(hashtype, _bytes(value)).hexdigest()


def _password_hash(password: object, hashtype: str = "sha512", salt: str | None = None, rounds: int = 656_000) -> str:
    from passlib.hash import sha512_crypt  # Slow to import, and seldom needed.

    if hashtype not in ("sha512", "sha512_crypt"):
        raise ValueError(f"password_hash makes sha512 only, not {hashtype}")
    return str(sha512_crypt.using(salt=salt, rounds=rounds).hash(str(password)))


def _mandatory(value: Any, msg: str | None = None) -> Any:
    if isinstance(value, Undefined):
        raise ValueError(msg or "a mandatory variable is undefined")
    return value


def _ternary(value: Any, true_val: Any, false_val: Any, none_val: Any = None) -> Any:
    return none_val if value is None and none_val is not None else true_val if value else false_val


def _extract(key: Any, container: Any, morekeys: Any = ()) -> Any:
    try:
        return reduce(operator.getitem, [key, *flatten([morekeys or []])], container)
    except KeyError as error:
        return NoValue(name=error.args[0])


def _version(value: object, version: object, operator_name: str = "eq") -> bool:
    def parts(text: object) -> list[tuple[int, str]]:
        return [(int(part), "") if part.isdigit() else (-1, part) for part in re.findall(r"\d+|[a-z]+", str(text))]

    if (name := _COMPARISONS.get(operator_name, operator_name)) not in _COMPARISONS.values():
        raise ValueError(f"version compares with one of {' '.join(_COMPARISONS)}, not {operator_name}")
    return bool(getattr(operator, name)(parts(value), parts(version)))


def _has(key: str, result: Mapping[str, Any]) -> bool:
    if not isinstance(result, Mapping):
        raise ValueError(f"only a registered result can be {key}")
    return bool(result.get(key))


def _on_plain_values(functions: Mapping[str, Callable[..., Any]]) -> dict[str, Callable[..., Any]]:
    def strict(function: Callable[..., Any]) -> Callable[..., Any]:
        return wraps(function)(lambda *args, **kwargs: function(*map(plain, args), **plain(kwargs)))

    return {name: strict(function) for name, function in functions.items()}


FILTERS: dict[str, Callable[..., Any]] = {"mandatory": _mandatory, "ternary": _ternary, "extract": _extract}
FILTERS |= _on_plain_values(
    {
        "bool": lambda value: bool(as_flag(value)),
        "split": lambda value, *how: str(value).split(*how),
        "regex_replace": _regex_replace,
        "regex_search": _regex_search,
        "regex_findall": lambda value, pattern, **flags: re.findall(pattern, str(value), _flags(**flags)),
        "regex_escape": re.escape,
        "basename": posixpath.basename,
        "dirname": posixpath.dirname,
        "splitext": lambda path: list(posixpath.splitext(path)),
        "path_join": lambda parts: posixpath.join(*flatten([parts])),
        "expanduser": os.path.expanduser,
        "to_json": json.dumps,
        "to_nice_json": partial(json.dumps, indent=4, sort_keys=True),
        "from_json": json.loads,
        "to_yaml": partial(_to_yaml, default_flow_style=None),
        "to_nice_yaml": partial(_to_yaml, indent=4),
        "from_yaml": lambda value: yaml.safe_load(value) if isinstance(value, str) else value,
        "from_yaml_all": yaml.safe_load_all,
        "b64encode": lambda value: base64.b64encode(_bytes(value)).decode(),
        "b64decode": lambda value: base64.b64decode(value).decode(errors="surrogateescape"),
        "hash": _hash,
        "password_hash": _password_hash,
        "combine": _combine,
        "dict2items": dict2items,
        "items2dict": lambda items, key_name="key", value_name="value": {i[key_name]: i[value_name] for i in items},
        "flatten": flatten,
        "unique": _unique,
        "union": lambda one, other: _unique([*one, *other]),
        "intersect": lambda one, other: _unique(item for item in one if item in other),
        "difference": lambda one, other: _unique(item for item in one if item not in other),
        "zip": lambda *lists: map(list, zip(*lists, strict=False)),
        "product": lambda *lists: map(list, product(*lists)),
    }
)
TESTS = _on_plain_values(
    {
        **{key: partial(_has, key) for key in ("changed", "failed", "skipped")},
        **dict.fromkeys(("succeeded", "success"), lambda result: not _has("failed", result)),
        "match": lambda value, pattern, **flags: bool(re.match(pattern, str(value), _flags(**flags))),
        **dict.fromkeys(("search", "regex"), lambda *given, **flags: _regex_search(*given, **flags) is not None),
        "version": lambda value, version, operator="eq": _version(value, version, operator),
        "subset": lambda one, other: set(one) <= set(other),
        "superset": lambda one, other: set(one) >= set(other),
        "contains": operator.contains,
        "truthy": bool,
        "falsy": operator.not_,
        "any": any,
        "all": all,
    }
)
