"""Arguments on one line: `state=present name=git`, or a command with `creates=/done` after it."""

import re

_TEMPLATE = r"\{\{.*?\}\}|\{%.*?%\}"
_WORD = re.compile(
    rf"""(?:{_TEMPLATE}|"(?:{_TEMPLATE}|\\.|[^"\\])*+"|'(?:{_TEMPLATE}|\\.|[^'\\])*+'|\\.|\S)++""", re.DOTALL
)
_PAIR = re.compile(r"([A-Za-z_][\w-]*)=(.*)", re.DOTALL)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", '"': '"', "'": "'"}
_AFTER_A_COMMAND = ("creates", "removes", "chdir", "executable")


def first_key(text: str) -> str | None:
    return pair[1] if (pair := _PAIR.match(text.lstrip())) else None


def key_values(text: str, escapes: bool = True) -> dict[str, str]:
    pairs = [_PAIR.fullmatch(word) for word in _WORD.findall(text)]
    if not all(pairs):
        raise ValueError("expected key=value words; put quotes around a value that has spaces")
    return {pair[1]: _unescaped(_unquoted(pair[2])) if escapes else _unquoted(pair[2]) for pair in pairs if pair}


def command_and_key_values(text: str) -> tuple[str, dict[str, str]]:
    """Only at either end of a single line: in a longer script, such a word sets a variable of the shell."""
    words, found = list(_WORD.finditer(text)), dict[str, str]()
    for end in (0, -1) if "\n" not in text.strip() else ():
        while len(words) > 1 and first_key(word := words[end][0]) in _AFTER_A_COMMAND and word[-1] not in ";&|)`":
            found |= key_values(words.pop(end)[0])
    return (text[words[0].start() : words[-1].end()] if found else text), found


def _unquoted(value: str) -> str:
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"" else value


def _unescaped(value: str) -> str:
    return re.sub(rf"{_TEMPLATE}|\\(.)", lambda found: _ESCAPES.get(found[1], found[0]), value)
