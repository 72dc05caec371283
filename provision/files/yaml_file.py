"""Read YAML so that every complaint can name the file and the line."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, ValidationError

from provision.files.helm_scalars import as_helm_reads, is_chart_value
from provision.files.text import NO_BREAK_SPACE, read_settings
from provision.files.yaml_limits import SizeCounter
from provision.model.errors import InputError
from provision.model.limits import VALUES

Place = tuple[str | int, ...]
Tags = Mapping[str, Callable[[str], object]]
Model = TypeVar("Model", bound=BaseModel)
_LONGEST_NUMBER = 100
_MODE = re.compile("0[0-7]{3,4}")  # As a number, a file's mode 0644 would be 420.
_TAG = "tag:yaml.org,2002:"


@dataclass
class YamlFile:
    path: Path
    data: Any = None
    lines: dict[Place, int] = field(default_factory=dict)

    def origin(self, place: Sequence[str | int]) -> str:
        """The file, and the nearest line that is known for a place."""
        known = tuple(place)
        while known and known not in self.lines:
            known = known[:-1]
        return f"{self.path}, line {self.lines[known]}" if known else str(self.path)

    def error(self, place: Sequence[str | int], problem: str) -> InputError:
        return InputError(f"{self.origin(place)}: {problem}")

    def validate(self, model: type[Model], data: Any, place: Place = ()) -> Model:
        try:
            return model.model_validate(data, context={"folder": self.path.absolute().parent})
        except ValidationError as error:
            where, problem = explain(error, model)
            raise self.error(place + where, problem) from None


def explain(error: ValidationError, model: type[BaseModel]) -> tuple[Place, str]:
    """The place of the first problem, and the problem in a user's words."""
    return explanations(error, model)[0]


def explanations(error: ValidationError, model: type[BaseModel]) -> list[tuple[Place, str]]:
    return [_explained(detail, model) for detail in error.errors()]


def _explained(detail: Any, model: type[BaseModel]) -> tuple[Place, str]:
    place = tuple(part for part in detail["loc"] if part != "[key]")
    name = ".".join(str(part) for part in place if isinstance(part, str))
    if detail["type"] == "extra_forbidden":
        return place, f"unknown key {name}.{suggestion(str(place[-1]), set(_keys(model)))}"
    if detail["type"] in ("model_type", "dict_type"):
        problem = "expected keys and values here (key: value)"
    elif detail["type"] in ("tuple_type", "list_type"):
        problem = "expected a list here"
    else:
        problem = detail["msg"].removeprefix("Value error, ").replace("Input should be", "expected")
    if detail["type"] == "literal_error":
        problem += f", not {detail['input']!r}"
    return place, f"{name}: {problem}" if name else problem


def suggestion(word: str, known: Collection[str], likeness: float = 0.6) -> str:
    spellings = {name.lower(): name for name in known if name != word}
    close = get_close_matches(word.lower(), spellings, n=1, cutoff=likeness)
    return f" Did you mean {spellings[close[0]]}?" if close else ""


def _keys(annotation: Any) -> Iterator[str]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, info in annotation.model_fields.items():
            yield info.alias or name
            yield from _keys(info.annotation)
        for variant in () if annotation.model_fields else annotation.__subclasses__():  # It only stands for those.
            yield from _keys(variant)
    for argument in get_args(annotation):
        yield from _keys(argument)


def read_yaml(
    path: Path,
    typed_under: Collection[str] | None,
    *,
    tags: Tags | None = None,
    last_wins: bool = False,
    root: Place = (),
) -> YamlFile:
    """Scalars stay the text that was written, so 1.30 is not 1.3 and a password 0123 is not 83.

    Only below the keys in `typed_under`, where no schema says what a value is, do they get YAML's types; with
    None, everywhere. `tags` makes the values of custom tags. A repeated key is an error, unless `last_wins`.
    `root` is the place that the whole file stands for.
    """
    file = YamlFile(path)
    text = read_settings(path)
    try:
        loader = Loader(text, SizeCounter(str(path), VALUES))
        if node := loader.get_single_node():
            file.data = _Reader(file, loader, typed_under, tags or {}, last_wins).value(node, root)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = str(error.problem)
        if "'\\t'" in problem:
            problem = "a tab; YAML is indented with spaces"
        elif "alias" in problem or "tag" in problem:  # PyYAML would quote the value, which may be a password.
            problem = "an unknown alias or tag; a value that starts with * or ! needs quotes"
        raise InputError(f"{path}{line}: this is not valid YAML: {problem}.") from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise InputError(f"{path}: this is not valid YAML: {str(error).splitlines()[0]}.") from None
    return file


@dataclass
class _Reader:
    file: YamlFile
    loader: yaml.SafeLoader
    typed_under: Collection[str] | None
    tags: Tags
    last_wins: bool

    def value(self, node: yaml.Node, place: Place) -> Any:
        self.file.lines.setdefault(place, node.start_mark.line + 1)
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, place)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, (*place, index)) for index, item in enumerate(node.value)]
        if node.tag in self.tags:
            return self.tags[node.tag](node.value)
        if not node.tag.startswith(_TAG):
            raise self.file.error(place, "a value that starts with ! needs quotes")
        if is_chart_value(place) and self._is_a_bare_word(node):
            return as_helm_reads(node.value, str(place[-1]))
        typed = self.typed_under is None or any(part in self.typed_under for part in place[:-1])
        if (not typed or node.tag in (f"{_TAG}timestamp", f"{_TAG}value")) and node.tag != f"{_TAG}null":
            return node.value
        if node.tag in (f"{_TAG}int", f"{_TAG}float") and (
            len(node.value) > _LONGEST_NUMBER or _MODE.fullmatch(node.value)
        ):
            return node.value
        try:
            value = self.loader.construct_object(node)
        except LookupError:
            raise self.file.error(place, f"this is not a valid {node.tag.removeprefix(_TAG)}") from None
        return node.value if isinstance(value, float) and str(value) != node.value else value

    def _is_a_bare_word(self, node: yaml.Node) -> bool:
        """It has no quotes and no tag, and is no null."""
        implied: str = self.loader.resolve(yaml.ScalarNode, node.value, (True, False))
        return not getattr(node, "style", None) and node.tag == implied != f"{_TAG}null"

    def _mapping(self, node: yaml.MappingNode, place: Place) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self.file.error(place, "a key must be plain text; put quotes around a value that starts with {{")
            if key.tag == f"{_TAG}merge":
                parents = value.value if isinstance(value, yaml.SequenceNode) else [value]
                for parent in parents:
                    if not isinstance(parent, yaml.MappingNode):
                        raise self.file.error(place, "<< needs keys and values, or an alias of some")
                    inherited = dict(self.value(parent, place)) | inherited
                continue
            here = (*place, key.value)
            first_line = self.file.lines.get(here)
            self.file.lines[here] = key.start_mark.line + 1
            if key.value in own and not self.last_wins:
                raise self.file.error(here, f"{key.value} is given twice; the first is on line {first_line}")
            own[key.value] = self.value(value, here)
        return inherited | own


class Loader(yaml.SafeLoader):
    def __init__(self, text: str, counter: SizeCounter) -> None:
        super().__init__(text)
        self._text = text
        self._counter = counter
        indents = re.finditer(r"(?m)^[ \t]+(?=[^\s#])", text)
        self._indentation = {index for indent in indents for index in range(*indent.span())}

    def get_event(self) -> yaml.Event:
        event: yaml.Event = super().get_event()  # type: ignore[no-untyped-call]
        self._counter.count(event)
        return event

    def peek(self, index: int = 0) -> str:
        """YAML forbids a tab only as indentation, but PyYAML nearly everywhere. Values keep theirs."""
        character: str = super().peek(index)
        if character == "\t" and (self.flow_level or self.index + index not in self._indentation):
            return " "
        return character

    def scan_plain(self) -> yaml.ScalarToken:
        """A no-break space is a letter to YAML. Between two words it may be meant; elsewhere it is not."""
        start = self.get_mark()
        token: yaml.ScalarToken = super().scan_plain()
        assert token.end_mark
        written = self._text[start.index : token.end_mark.index]
        if found := re.search(r"(?m)(^ *-?|:)\xa0|\xa0(#|$)", written):
            start.line += written.count("\n", 0, found.start())
            raise yaml.MarkedYAMLError(problem=NO_BREAK_SPACE, problem_mark=start)
        return token
