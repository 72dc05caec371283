"""Host patterns: web[01:20].example.org, db-[a:f], name:2222."""

import re
import string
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
