"""Edit a text file in place."""

import re
from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import AfterValidator

from provision.engine.target import HostPath, Target
from provision.engine.task import Work, task
from provision.tasks.general.paths import Attributes, Mode, Validator, look, put

_PATH = {"dest": "path", "destfile": "path", "name": "path"}


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"this is not a regular expression: {error}") from None
    return pattern


Pattern = Annotated[str, AfterValidator(_compiles)]
Presence = Literal["present", "absent"]


def edit(
    target: Target,
    path: str,
    edited: Callable[[str], str],
    if_missing: Literal["create", "fail", "pass"] = "create",
    attributes: Attributes = Attributes(),  # noqa: B008 (it is frozen)
    backup: bool = False,
    validate: str | None = None,
) -> Work:
    old = look(target, path, "cat")
    if not old and if_missing == "pass":
        return {}
    if not old and if_missing == "fail":
        if target.check_mode:  # An earlier task would have made it.
            return {"changed": True}
        raise ValueError(f"{path} does not exist")
    new = edited(old.read if old else "")
    values = yield from put(path, new, old, bool(old and new == old.read), attributes, backup, validate)
    return {key: value for key, value in values.items() if key == "backup_file"}


def lines_of(text: str) -> list[str]:
    """With their line breaks. `splitlines` would also break at a form feed and the like."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


@task(aliases=_PATH | {"regex": "regexp", "value": "line"})
def lineinfile(
    target: Target,
    path: HostPath,
    line: str | None = None,
    regexp: Pattern | None = None,
    search_string: str | None = None,
    state: Presence = "present",
    insertafter: Pattern | None = None,
    insertbefore: Pattern | None = None,
    backrefs: bool = False,
    firstmatch: bool = False,
    create: bool = False,
    owner: str | None = None,
    group: str | None = None,
    mode: Mode | None = None,
    backup: bool = False,
    validate: Validator | None = None,
) -> Work:
    """Put a line in a file, in place of the last that matches `regexp`; or remove all that match."""
    if (regexp is not None and search_string is not None) or (insertafter and insertbefore):
        raise ValueError("give only one of regexp and search_string, and of insertafter and insertbefore")
    if backrefs and regexp is None:
        raise ValueError("backrefs needs regexp")
    pattern = regexp if search_string is None else re.escape(search_string)
    if line is None and (state == "present" or pattern is None):
        raise ValueError("line is missing")

    def without_line(text: str) -> str:
        def matches(other: str) -> object:
            return other.rstrip("\r\n") == line if pattern is None else re.search(pattern, other)

        return "".join(other for other in lines_of(text) if not matches(other))

    def with_line(text: str) -> str:
        lines, new, chosen = lines_of(text), line or "", 0 if firstmatch else -1
        searched = enumerate(re.search(pattern, old) for old in lines) if pattern is not None else ()
        if matches := [(at, found) for at, found in searched if found]:
            at, found = matches[chosen]
            lines[at] = _ended(found.expand(new) if backrefs else new)
        elif not backrefs and not _has_lines(lines, new):
            return _inserted(lines, _insertion_point(lines, insertafter, insertbefore, chosen), [_ended(new)])
        return "".join(lines)

    edited, attributes = with_line if state == "present" else without_line, Attributes(owner, group, mode)
    if_missing: Literal["create", "fail", "pass"] = "pass" if state == "absent" else "create" if create else "fail"
    return (yield from edit(target, path, edited, if_missing, attributes, backup, validate))


@task(aliases=_PATH | {"content": "block"})
def blockinfile(
    target: Target,
    path: HostPath,
    block: str = "",
    state: Presence = "present",
    marker: str = "# {mark} ANSIBLE MANAGED BLOCK",
    marker_begin: str = "BEGIN",
    marker_end: str = "END",
    insertafter: Pattern | None = None,
    insertbefore: Pattern | None = None,
    create: bool = False,
    owner: str | None = None,
    group: str | None = None,
    mode: Mode | None = None,
    backup: bool = False,
    validate: Validator | None = None,
) -> Work:
    """Keep some lines in a file between two marker lines, or remove them."""
    if insertafter and insertbefore:
        raise ValueError("give only one of insertafter and insertbefore")
    begin, end = (marker.replace("{mark}", mark) for mark in (marker_begin, marker_end))
    if begin == end or "\n" in begin + end:
        raise ValueError("marker has to be one line with {mark} in it, or every run would add the block again")
    new = [f"{begin}\n", _ended(block), f"{end}\n"] if block and state == "present" else []

    def edited(text: str) -> str:
        lines = lines_of(text)
        last = {old.rstrip("\r\n"): at for at, old in enumerate(lines)}
        if begin not in last or end not in last:
            return _inserted(lines, _insertion_point(lines, insertafter, insertbefore, -1), new)
        start, stop = sorted((last[begin], last[end]))
        return "".join([*lines[:start], *new, *lines[stop + 1 :]])

    if_missing: Literal["create", "fail", "pass"] = "pass" if state == "absent" else "create" if create else "fail"
    return (yield from edit(target, path, edited, if_missing, Attributes(owner, group, mode), backup, validate))


@task(aliases=_PATH)
def replace(
    target: Target,
    path: HostPath,
    regexp: Pattern,
    replace: str = "",
    after: Pattern | None = None,
    before: Pattern | None = None,
    owner: str | None = None,
    group: str | None = None,
    mode: Mode | None = None,
    backup: bool = False,
    validate: Validator | None = None,
) -> Work:
    """Replace all that matches `regexp`, perhaps only in the part between `after` and `before`."""

    def edited(text: str) -> str:
        part = re.search(f"{after or ''}(?P<part>.*{'?' if after and before else ''}){before or ''}", text, re.DOTALL)
        if not part:
            return text
        start, stop = part.span("part")
        return text[:start] + re.sub(regexp, replace, text[start:stop], flags=re.MULTILINE) + text[stop:]

    return (yield from edit(target, path, edited, "fail", Attributes(owner, group, mode), backup, validate))


def _has_lines(lines: list[str], wanted: str) -> bool:
    """`line` may hold several."""
    return f"\n{_ended(wanted)}" in "\n" + "".join(line.rstrip("\r\n") + "\n" for line in lines)


def _insertion_point(lines: list[str], after: str | None, before: str | None, chosen: int) -> int:
    if "BOF" in (after, before):
        return 0
    pattern = before or (after if after != "EOF" else None)
    matches = [at for at, line in enumerate(lines) if pattern and re.search(pattern, line)]
    return matches[chosen] + (0 if before else 1) if matches else len(lines)


def _inserted(lines: list[str], at: int, new: list[str]) -> str:
    before = "".join(lines[:at])
    return "".join([_ended(before) if before and new else before, *new, *lines[at:]])


def _ended(text: str) -> str:
    return text if text.endswith("\n") else f"{text}\n"
