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


def command_and_key_values(text: str, is_script: bool) -> tuple[str, dict[str, str]]:
    """In a script, only at either end of a single line: elsewhere such a word sets a variable of the shell."""
    words = list(_WORD.finditer(text))
    is_ours = [first_key(word[0]) in _AFTER_A_COMMAND and word[0][-1] not in ";&|)`" for word in words]
    if all(is_ours) or not any(is_ours) or (is_script and "\n" in text.strip()):
        return text, {}
    if not is_script:
        own = [word[0] for word, is_our in zip(words, is_ours, strict=True) if is_our]
        return " ".join(word[0] for word in words if word[0] not in own), key_values(" ".join(own))
    start, end = words[is_ours.index(False)].start(), words[-1 - is_ours[::-1].index(False)].end()
    return text[start:end], key_values(f"{text[:start]} {text[end:]}")


def _unquoted(value: str) -> str:
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"" else value


def _unescaped(value: str) -> str:
    return re.sub(rf"{_TEMPLATE}|\\(.)", lambda found: _ESCAPES.get(found[1], found[0]), value)
