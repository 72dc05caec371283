"""Helm, the API server and an application's log all quote a chart's values, and any of those may be a secret."""

import base64
import json
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any
from urllib.parse import quote, quote_plus

from provision.model.documents import Document

_NAMES_AN_IMAGE = re.compile(r"(?i).*image|repository|registry|tag|digest")
_NAMES_A_SECRET = re.compile(r"(?i).*(pass(word|wd|phrase)?|secret|token|key|auth|credential|psk|pin)s?")
_SHORTEST_SECRET, _LONGEST_WORD = 4, 7


def hider(values: Document, harmless: Collection[str]) -> Callable[[str], str]:
    """It puts each value's key in its place, as <database.password>."""
    keys = {form: key for key, text in _secrets_in(values, ()) if text not in harmless for form in _as_quoted(text)}
    # A short one is hidden only as a whole word, or little would be left to read.
    patterns = (
        rf"\b{form}\b" if form.isalnum() and len(form) <= _LONGEST_WORD else re.escape(form)
        for form in sorted(keys, key=len, reverse=True)
    )
    pattern = re.compile("|".join(patterns) or "(?!)")
    return lambda text: pattern.sub(lambda found: f"<{keys[found[0]]}>", text)


def _secrets_in(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _secrets_in(item, (*keys, key))
    elif isinstance(value, list):
        for item in value:
            yield from _secrets_in(item, keys)
    elif value not in (None, "") and not isinstance(value, bool):
        is_harmless = len(str(value)) < _SHORTEST_SECRET or _NAMES_AN_IMAGE.fullmatch(keys[-1])
        if not is_harmless or any(map(_NAMES_A_SECRET.fullmatch, keys[-2:])):
            yield ".".join(keys), str(value)


def _as_quoted(text: str) -> Iterator[str]:
    in_json = json.dumps(text, ensure_ascii=False)[1:-1]
    yield from (text, text.replace("'", "\\'"), in_json, json.dumps(text)[1:-1], quote(text, safe=""), quote_plus(text))
    yield re.sub("[&<>]", lambda found: f"\\u{ord(found[0]):04x}", in_json)  # As Go writes JSON.
    yield base64.b64encode(text.encode()).decode()
    if text.isascii() and text.isdecimal():  # As Go writes a large number.
        yield re.sub(r"\.?0*e", "e", f"{float(text):.{len(text) - 1}e}")
    yield from (line.strip() for line in text.splitlines() if len(line.strip()) >= _SHORTEST_SECRET)
