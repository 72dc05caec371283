"""A chart's version, and whether it is in a range."""

import re
from contextlib import suppress

from semantic_version import NpmSpec, Version

from provision.model.errors import InputError


def as_number(version: str) -> Version | None:
    with suppress(ValueError):
        return Version.coerce(version.removeprefix("v"))
    return None


def suits(version: str, wanted: str | None) -> bool:
    if wanted is None or version.removeprefix("v") == wanted.removeprefix("v"):
        return True
    try:
        return any(_is_in(as_number(version), part) for part in wanted.split("||"))
    except ValueError:
        raise InputError(f"{wanted!r} is not a chart's version such as 1.2.3, or a range such as ^1.2.") from None


def _is_in(number: Version | None, wanted: str) -> bool:
    """Helm's ranges are npm's, with more ways to write them, with != and with -0 to let pre-releases in."""
    words = re.sub(r"([<>=^~]) *v?", r"\1", wanted.replace(",", " ").replace("~>", "~")).split()
    if number and any(word.endswith("-0") for word in words):
        number = number.truncate()
    words = [word.removesuffix("-0") for word in words]
    allowed = NpmSpec(" ".join(word for word in words if not word.startswith("!=")) or "*")
    excluded = [NpmSpec(word.removeprefix("!=")) for word in words if word.startswith("!=")]
    return number is not None and number in allowed and not any(number in spec for spec in excluded)
