"""Which files of this computer a kubectl command reads or writes, and how it names their copies on a node."""

# ruff: noqa: PTH110, PTH112, PTH113 (unlike Path's, these raise for no word, however long)
import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from glob import glob
from itertools import takewhile
from os.path import exists, isdir, isfile
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from provision.files.text import read_text
from provision.model.errors import InputError
from provision.model.fields import is_url

_MANIFESTS = (".json", ".yaml", ".yml")
_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_PLUGIN_KEYS = ("generators", "transformers", "validators")  # Their files name more files.
_PATH_KEYS = {
    *("resources", "bases", "components", "crds", "configurations", "files", "envs", "env"),
    *("path", "paths", "patches", "patchesStrategicMerge", *_PLUGIN_KEYS),
}
_ONE_FILE = {
    *("--cert", "--key", "--patch-file", "--custom", "--kubeconfig", "--template"),
    *("--certificate-authority", "--client-certificate", "--client-key"),
}
_FILE_FLAGS = {
    "--filename",
    "--kustomize",
    "--from-file",
    "--from-env-file",
    "--output",
    "--output-directory",
    *_ONE_FILE,
}
# They take the next word, which is so neither the subcommand nor a path.
_OTHERS_WITH_VALUE = {
    *("--namespace", "--container", "--context", "--cluster", "--user", "--server", "--token", "--as", "--as-group"),
    *("--as-uid", "--request-timeout", "--v", "--retries", "--selector", "--load-restrictor"),
}
_SHORT = {
    "f": "--filename",
    "k": "--kustomize",
    "o": "--output",
    "n": "--namespace",
    "c": "--container",
    "s": "--server",
    "v": "--v",
    "l": "--selector",
    "R": "--recursive",
    "i": "--stdin",
}


def place_of(path: Path) -> PurePosixPath:
    """Where its copy is, below the folder of copies. A kustomization's ../base has to lead to the same files there."""
    drive, rest = os.path.splitdrive(os.path.abspath(path))  # noqa: PTH100 (links keep their names)
    return PurePosixPath(re.sub(r"\W", "", drive), *Path(rest).parts[1:])


@dataclass
class KubectlCall:
    typed: Sequence[str]
    words: list[str] = field(default_factory=list)
    """As kubectl gets them, in the copy of this folder."""
    command: str = ""
    reads: set[Path] = field(default_factory=set)
    """Files, and folders without their contents."""
    writes: Path | None = None
    wants_input: bool = False
    _manifests: list[Path] = field(default_factory=list)
    _is_recursive: bool = False

    def __post_init__(self) -> None:
        rest, operands = iter(self.typed), []
        self.wants_input = any(one == "-" or one.endswith("=-") for one in takewhile(lambda w: w != "--", self.typed))
        for word in rest:
            if word == "--":
                self.words += [word, *rest]
            elif word.startswith("-") and word != "-":
                self._read_flag(word, rest)
            else:
                operands.append(len(self.words))
                self.words.append(word)
                self.command = self.command or word
        self._read_operands(operands[1:])
        for path in self._manifests:
            self._add(path, deep=self._is_recursive, only_manifests=True)

    def _read_flag(self, word: str, rest: Iterator[str]) -> None:
        for flag, start in self._flags_in(word):
            self._is_recursive |= flag == "--recursive"
            self.wants_input |= flag in ("--stdin", "--interactive")
            if flag in _FILE_FLAGS | _OTHERS_WITH_VALUE:
                if start < len(word):
                    self.words.append(word[:start] + self._value(flag, word[start:]))
                else:
                    self.words += [word, *([] if (value := next(rest, None)) is None else [self._value(flag, value)])]
                return
        self.words.append(word)

    def _flags_in(self, word: str) -> Iterator[tuple[str, int]]:
        """Each by its long name, with where its value would start. Short ones may stand together, as in -Rf."""
        if word.startswith("--"):
            flag = word.partition("=")[0]
            yield flag, len(flag) + 1 if word != f"{flag}=" else 0
            return
        for end, letter in enumerate(word[1:], 2):
            if (letter == "p" and self.command != "logs") or letter in "=Le":  # The rest is that flag's value.
                return
            if not (letter == "f" and self.command == "logs"):  # There it means --follow.
                yield _SHORT.get(letter, ""), end + word.startswith("=", end)

    def _value(self, flag: str, value: str) -> str:
        if flag == "--filename":
            return ",".join(map(self._manifest, value.split(",")))
        if flag in ("--from-file", "--from-env-file"):
            return ",".join(
                key + equals + self._file(path) for key, equals, path in (p.rpartition("=") for p in value.split(","))
            )
        if flag == "--kustomize":
            return self._kustomization(value)
        if value != "-" and (flag == "--output-directory" or (flag, self.command) == ("--output", "kustomize")):
            return self._written(value)
        if flag == "--output" and (form := re.fullmatch(r"([a-z-]+file=)(.+)", value)):
            return form[1] + self._file(form[2])
        return self._file(value) if flag in _ONE_FILE and exists(value) else value

    def _read_operands(self, places: list[int]) -> None:
        if self.command == "kustomize" and not places:
            self._kustomization(".")
        elif self.command == "kustomize":
            self.words[places[0]] = self._kustomization(self.words[places[0]])
        elif self.command == "cp" and len(places) == 2:
            source, target = (self.words[place] for place in places)
            if not _is_in_a_pod(source):
                self._add(Path(source), deep=True)
                self.words[places[0]] = _on_the_node(source)
            elif not _is_in_a_pod(target):
                self.words[places[1]] = self._written(target)

    def _written(self, target: str) -> str:
        self.writes = Path(target)
        return _on_the_node(target)

    def _manifest(self, source: str) -> str:
        self.wants_input |= source == "-"
        if source == "-" or is_url(source):
            return source
        self._manifests += [Path(source)] if exists(source) else map(Path, glob(source))  # noqa: PTH207
        return _on_the_node(source)

    def _file(self, source: str) -> str:
        self._add(Path(source), deep=False)
        return _on_the_node(source)

    def _kustomization(self, source: str) -> str:
        """Only what it names goes to the node, and not all that lies beside it."""
        if not isdir(source):
            return source  # It may be in a git repository.
        self._follow(Path(source))
        return _on_the_node(source)

    def _follow(self, folder: Path) -> None:
        self.reads.add(folder)
        for file in (folder / name for name in _KUSTOMIZATIONS):
            if file.is_file() and file not in self.reads:
                self._take_named_in(file, folder)

    def _take_named_in(self, file: Path, folder: Path) -> None:
        self.reads.add(file)
        with suppress(yaml.YAMLError, InputError):  # kubectl will say what is wrong with it.
            for key, text in _texts_in(list(yaml.safe_load_all(read_text(file)))):
                named = Path(os.path.normpath(folder / (relative := text.rpartition("=")[2])))
                if key not in _PATH_KEYS or Path(relative).is_absolute() or named in self.reads:
                    continue
                if isdir(named):
                    self._follow(named)
                elif isfile(named) and key in _PLUGIN_KEYS:
                    self._take_named_in(named, folder)
                elif isfile(named):
                    self.reads.add(named)

    def _add(self, path: Path, deep: bool, only_manifests: bool = False) -> None:
        """One that does not exist is left for kubectl to complain of. Only among manifests does it follow links."""
        if exists(path):
            self.reads.add(path)
        for one in (path.rglob("*") if deep else path.iterdir()) if isdir(path) else ():
            if only_manifests:
                is_read = one.is_file() and one.suffix in _MANIFESTS
            else:
                is_read = not one.is_symlink() and (one.is_file() or one.is_dir())
            if is_read:
                self.reads.add(one)


def _is_in_a_pod(operand: str) -> bool:
    return ":" in os.path.splitdrive(operand)[1]


def _on_the_node(source: str) -> str:
    relative = posixpath.relpath(f"/{place_of(Path(source))}", f"/{place_of(Path())}")
    return f"./{relative}" if relative.startswith("-") or ":" in relative else relative


def _texts_in(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Each with the key that it stands under."""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _texts_in(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from _texts_in(item, key)
