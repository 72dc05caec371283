"""Host patterns: those that list hosts, as web[01:20] does, and those that choose some, as lab:&rack1:!old does."""

import re
import string
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import islice, product

from provision.model.errors import InputError
from provision.model.limits import HOSTS, PATTERN_LENGTH

_WITH_PORT = re.compile(r"\[(?P<bracketed>.+)\]:(?P<its_port>\d+)|(?P<plain>(?:[^:\[\]]|\[[^\]]*\])+):(?P<port>\d+)")


def expand(pattern: str, origin: str) -> tuple[list[str], int | None]:
    """The names that a pattern stands for, and its port."""
    if len(pattern) > PATTERN_LENGTH:
        raise InputError(f"{origin}: a host's name or pattern is longer than {PATTERN_LENGTH} characters.")
    port = None
    if match := _WITH_PORT.fullmatch(pattern):
        pattern, port = match["bracketed"] or match["plain"], int(match["its_port"] or match["port"])
    parts = re.split(r"\[([^\]]*)\]", pattern)  # Text and ranges take turns.
    try:
        choices = [_range(part) if index % 2 else [part] for index, part in enumerate(parts)]
    except ValueError as error:
        raise InputError(f"{origin}: {error}.") from None
    names = ["".join(chosen) for chosen in islice(product(*choices), HOSTS + 1)]
    if len(names) > HOSTS:
        raise InputError(f"{origin}: the range stands for more than {HOSTS} hosts.")
    return names, port


def _range(text: str) -> list[str]:
    match = re.fullmatch(r"(?:([0-9]*):([0-9]+)|([a-zA-Z]):([a-zA-Z]))(?::([1-9][0-9]*))?", text)
    if not match:
        raise ValueError("this is not a range of hosts; write it like [1:3], [01:10:2] or [a:c]")
    first, last, step = match[1] or match[3] or "0", match[2] or match[4], int(match[5] or 1)
    if match[3]:
        found = list(
            string.ascii_letters[string.ascii_letters.index(first) : string.ascii_letters.index(last) + 1 : step]
        )
    else:
        width = len(first) if first.startswith("0") and first != "0" else 0
        if width and len(last) != width:
            raise ValueError(f"both ends of [{text}] need the same number of digits")
        found = [str(number).zfill(width) for number in range(int(first), int(last) + 1, step)[: HOSTS + 1]]
    if not found:
        raise ValueError(f"the range [{text}] ends before it starts")
    return found


def matching(pattern: str, groups: Mapping[str, Sequence[str]]) -> set[str]:
    """`groups` has `all`. As in Ansible, & and ! act last, wherever they are written.

    A term that matches no name is a KeyError. Ansible only warns, but a misspelt !prod must not stand for every host.
    """
    names = {**groups, **{host: [host] for host in groups["all"]}}
    terms = [pattern] if pattern in names else re.split("," if "," in pattern else r":(?![^\[]*\])", pattern)
    terms = [term.strip() for term in terms if term.strip()] or [pattern]
    added = [term for term in terms if not term.startswith(("&", "!"))] or ["all"]
    chosen = {host for term in added for host in _members(term, names)}
    for term in terms:
        if term.startswith("&"):
            chosen &= _members(term[1:], names)
        elif term.startswith("!"):
            chosen -= _members(term[1:], names)
    return chosen


def _members(term: str, names: Mapping[str, Sequence[str]]) -> set[str]:
    if (part := re.fullmatch(r"(.+)\[(-?\d{1,9})(?:(:)(\d{0,9}))?\]", term)) and part[1] in names:
        last = part[4] if part[3] else part[2]  # It is included.
        return set(names[part[1]][int(part[2]) : (int(last) + 1 or None) if last else None])
    try:
        found = [name for name in names if (re.match(term[1:], name) if term[:1] == "~" else fnmatchcase(name, term))]
    except re.error as error:
        raise InputError(f"{term[1:]!r} is not a regular expression: {error}.") from None
    if not found:
        raise KeyError(term)
    return {host for name in found for host in names[name]}
