"""Compare CoreDNS's Corefile, directive by directive."""

import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches

from provision.baseline.values import shown
from provision.model.comparison import Difference, NewText, SettingSource

# A name, its arguments, and perhaps a block, which may hold one more.
_DIRECTIVE = re.compile(r"(?m)^[ \t]*([^\s#{}]+)([^\n{}]*)(\{(?:[^{}]|\{[^{}]*\})*\})?[ \t]*\n?")
_OPTION = re.compile(r"(?m)^[ \t]*([^\s#{}][^\n{}]*?)[ \t]*$")
_SERVER = re.compile(r"(?m)^[ \t]*([^\s#{}][^\n{}]*?)[ \t]*\{[ \t]*\n")
_NEEDED = ("kubernetes", "health", "ready")  # The others are a matter of taste, and fail only with a complaint.


def differences(source: SettingSource, expected: str) -> Iterator[Difference]:
    text = source.text
    usual_server, usual = next(_servers(expected))
    servers = list(_servers(text))
    if not servers:
        yield Difference(source, flaw="has no server block", remedy=NewText(expected))
        return
    code = re.sub(r"#.*", "", text)
    if code.count("{") != code.count("}"):
        yield Difference(source, flaw=f"opens {code.count('{')} braces and closes {code.count('}')}")
        return

    def with_(start: int, end: int, new: str) -> NewText:
        return NewText(text[:start] + new + text[end:])

    main, own = max(servers, key=lambda server: len(server[1].keys() & usual.keys()))
    if main[1] not in (usual_server[1], "."):
        remedy = with_(*main.span(1), usual_server[1])
        yield Difference(source, "server", main[1], usual_server[1], is_standard=True, remedy=remedy)
    missing = {name: directive for name, directive in usual.items() if name not in own}
    for server, directives in servers:
        for name, found in directives.items():
            arguments = found[2].strip()
            if server is main and name in usual:
                if arguments != (should := usual[name][2].strip()):
                    remedy = with_(*found.span(2), f" {should} " if found[3] else f" {should}".rstrip())
                    yield Difference(source, name, shown(name, arguments), should, "", name in _NEEDED, remedy=remedy)
                yield from _options(source, found, usual[name])
            elif old := _meant(name, arguments, missing):
                del missing[old]
                yield Difference(source, name, arguments, arguments, old, True, remedy=with_(*found.span(1), old))
            else:
                yield Difference(source, name, "", remedy=with_(*found.span(), ""))
    for name, directive in missing.items():
        remedy = with_(main.end(), main.end(), directive[0])
        yield Difference(source, name, None, directive[2].strip(), is_standard=name in _NEEDED, remedy=remedy)


def _meant(name: str, arguments: str, missing: Mapping[str, re.Match[str]]) -> str | None:
    """The missing directive that this one stands in place of."""
    alike = (other for other, directive in missing.items() if arguments and directive[2].strip() == arguments)
    return next(iter([*get_close_matches(name, missing, 1, 0.8), *alike]), None)


def _options(source: SettingSource, found: re.Match[str], usual: re.Match[str]) -> Iterator[Difference]:
    """The lines of a directive's block that kubeadm does not write. Leaving one out does no harm."""
    lines = [line.strip() for line in (usual[3] or "").strip("{}").splitlines()]
    for option in _OPTION.finditer(source.text, *found.span(3)) if found[3] else ():
        if option[1] not in lines:
            word, _, value = option[1].partition(" ")
            key, meant = f"{found[1]}.{word}", "".join(get_close_matches(option[1], lines, 1, 0.8))
            remedy = NewText(source.text[: option.start(1)] + meant + source.text[option.end(1) :])
            right_word, _, right_value = meant.partition(" ")
            right_key = f"{found[1]}.{right_word}" if right_word not in ("", word) else ""
            yield Difference(source, key, shown(key, value), right_value if meant else None, right_key, remedy=remedy)


def _servers(text: str) -> Iterator[tuple[re.Match[str], dict[str, re.Match[str]]]]:
    """Each server block's first line, with its directives by name."""
    position = 0
    while server := _SERVER.search(text, position):
        depth, position = 1, server.end()
        for brace in re.compile(r"#.*|[{}]").finditer(text, position):
            depth, position = depth + {"{": 1, "}": -1}.get(brace[0], 0), brace.start()
            if not depth:
                break
        yield server, {found[1]: found for found in _DIRECTIVE.finditer(text, server.end(), position)}
