"""{{ variables }} in a playbook's arguments, conditions and template files."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from types import CodeType
from typing import Any

from jinja2 import FunctionLoader, Template, nodes, pass_context
from jinja2.runtime import Context
from jinja2.utils import missing

from provision.engine.shell_places import SLOT, Quoted, ShellText
from provision.files.jinja_filters import FILTERS, OMIT, TESTS, NoValue, as_flag, plain
from provision.files.jinja_limits import LimitedEnvironment, size_of
from provision.files.text import read_text
from provision.files.yaml_file import suggestion
from provision.inventory.ansible.yaml_format import Vaulted, Verbatim

_INLINE: dict[str, Any] = {"comment_start_string": "\0"}  # ${#name} is shell, not the start of a comment.


class NeedsAnsible(ValueError):
    """Ansible may well have what was asked for."""


class _Code(str):
    """What the filter `code` makes: a part of the script, and not a value in it."""


def render(value: Any, variables: Mapping[str, Any], trim_blocks: bool = True) -> Any:
    """A template that only prints one value keeps its type. OMIT stays OMIT."""
    rendered = map_templates(value, lambda text: evaluate(text, variables, trim_blocks))
    return rendered if rendered is OMIT else plain(rendered)


def map_templates(value: Any, function: Callable[[str], Any]) -> Any:
    if isinstance(value, Vaulted):
        raise NeedsAnsible("it is encrypted with ansible-vault")
    if isinstance(value, dict):
        return {map_templates(key, function): map_templates(item, function) for key, item in value.items()}
    if isinstance(value, list):
        return [map_templates(item, function) for item in value]
    return function(value) if has_template(value) else value


def evaluate(text: str, variables: Mapping[str, Any], trim_blocks: bool = True) -> Any:
    environment = _Environment(variables, trim_blocks=trim_blocks, **_INLINE)
    result = environment.run(_compiled(text, trim_blocks))
    if len(environment.printed) == 1:
        (value,) = environment.printed
        around = result.removesuffix("\n") if trim_blocks and isinstance(value, list | dict | bool) else result
        if around == ("" if value is None or value is OMIT else str(value)):
            return value
    if any(value is OMIT for value in environment.printed):
        str(OMIT)  # Raises.
    return _with_last_line_breaks(text, result) if trim_blocks else result


def holds(condition: str, variables: Mapping[str, Any]) -> bool:
    """As `when` reads it."""
    if (flag := as_flag(condition)) is not None and len(condition) > 1:
        return flag
    value = render(as_template(condition), variables)
    if isinstance(value, str) and as_flag(value) is False:
        raise ValueError(f"{condition} is the text {value!r}, and any text counts as true; add `| bool`")
    if isinstance(value, str) and as_flag(value) is None and has_template(condition):
        raise ValueError(f"a condition needs no braces, and with them this one is only text: {condition}")
    return bool(value)


def as_template(condition: str) -> str:
    if re.fullmatch(r"\s*\{\{.*\}\}\s*", condition, re.DOTALL):
        return condition.strip()
    if "{{" in condition:
        raise ValueError(f"a condition needs no braces: name the variable alone, or join text with ~, in {condition}")
    return f"{{{{ {condition} }}}}"


def render_file(path: Path, variables: Mapping[str, Any], folders: Sequence[Path] = (), **options: Any) -> str:
    """It may include the files beside it, and those in `folders`."""

    def load(name: str) -> str | None:
        return next((read_text(file) for folder in (path.parent, *folders) if (file := folder / name).is_file()), None)

    text, environment = read_text(path), _Environment(variables, **{"trim_blocks": True, **options})
    environment.loader = FunctionLoader(lambda name: (found := load(name)) and found.removesuffix("\n"))
    return _with_last_line_breaks(text, environment.run(environment.compile(environment.checked(text))))


def render_shell(script: object, variables: Mapping[str, Any]) -> ShellText:
    if not isinstance(script, str):
        raise ValueError("a script is text, not a list or a mapping; put quotes around it")
    values: list[str] = []

    def set_aside(value: object) -> str:
        text = value if isinstance(value, str) else "" if value is None else str(plain(value))
        if SLOT in text:
            raise ValueError("a value has a NUL character, which a shell cannot hold")
        if isinstance(text, _Code):
            return text
        values.append(text)
        return SLOT

    if SLOT in script:
        raise ValueError("the script has a NUL character, which a shell cannot hold")
    if has_template(script):
        environment = _Environment(variables, {"code": _Code, "_set_aside": set_aside}, **_INLINE)
        script = environment.run(_compiled(script, trim_blocks=False, is_script=True))
    return ShellText.of(script, values)


def has_template(value: object) -> bool:
    return any(True for _ in templates_in(value))


def templates_in(value: object) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from templates_in(item)
    elif isinstance(value, str) and not isinstance(value, Verbatim) and re.search(r"\{[{%]", value):
        yield value


def check_syntax(value: object) -> None:
    for text in templates_in(value):
        _compiled(text, True)


class _LazyContext(Context):
    """Jinja would copy every variable, and each is worked out only when it is read."""

    def resolve_or_missing(self, key: str) -> Any:
        environment = self.environment
        assert isinstance(environment, _Environment)
        if (value := super().resolve_or_missing(key)) is not missing:
            return value
        return environment.variables[key] if key in environment.variables else environment.functions.get(key, missing)


class _Environment(LimitedEnvironment):
    context_class = _LazyContext

    def __init__(
        self, variables: Mapping[str, Any], filters: Mapping[str, Callable[..., Any]] | None = None, **options: Any
    ) -> None:
        own: dict[str, Any] = {"quote": Quoted.of, "code": _misplaced_code, "_set_aside": str, **(filters or {})}
        super().__init__(FILTERS | own, undefined=NoValue, keep_trailing_newline=True, finalize=self._print, **options)
        self.tests |= TESTS
        self.variables = variables
        self.printed: list[Any] = []
        self.functions, self.globals = self.globals, {}  # A variable called namespace hides Jinja's function.

    @pass_context  # Or Jinja would call it for constants while it compiles.
    def _print(self, _: Context, value: Any) -> Any:
        if value is not OMIT and not isinstance(value, str):
            size_of(value)
            value = plain(value)
        self.printed.append(value)
        return "" if value is None or value is OMIT else value

    def checked(self, text: str) -> nodes.Template:
        """Jinja itself misses an unknown filter in a branch, until that branch is taken."""
        template = self.parse(text)
        for node in template.find_all((nodes.Filter, nodes.Test)):
            assert isinstance(node, nodes.Filter | nodes.Test)
            kind, known = ("filter", self.filters) if isinstance(node, nodes.Filter) else ("test", self.tests)
            node.name = node.name.removeprefix("ansible.builtin.")
            if node.name not in known:
                raise NeedsAnsible(f"there is no {kind} {node.name}.{suggestion(node.name, known)}")
        return template

    def run(self, code: CodeType) -> str:
        return self.text(Template.from_code(self, code, self.globals), {})


@lru_cache(maxsize=4096)  # Compiling takes far longer than running, and every host has the same templates.
def _compiled(text: str, trim_blocks: bool, is_script: bool = False) -> CodeType:
    environment = _Environment({}, trim_blocks=trim_blocks, **_INLINE)
    template = environment.checked(text)
    if is_script:
        _filter_what_is_printed(template)
    return environment.compile(template)


def _with_last_line_breaks(template: str, text: str) -> str:
    """Trimming takes the one after a last {% %}, and a file needs it."""
    return text + "\n" * (len(template) - len(template.rstrip("\n")) - len(text) + len(text.rstrip("\n")))


def _misplaced_code(_: object) -> None:
    raise ValueError("the filter code works only in the cmd and unless of a shell task")


def _filter_what_is_printed(node: nodes.Node) -> None:
    """Send each {{ }} through _set_aside. What a macro or a set block prints is a value, and gets there later."""
    if isinstance(node, nodes.FilterBlock | nodes.CallBlock) or (isinstance(node, nodes.For) and node.recursive):
        raise ValueError("a filter block, a call block or a recursive loop would mix values with the script's code")
    if isinstance(node, nodes.Output):
        for index, child in enumerate(node.nodes):
            if not isinstance(child, nodes.TemplateData):
                node.nodes[index] = nodes.Filter(child, "_set_aside", [], [], None, None, lineno=child.lineno)
    elif not isinstance(node, nodes.Macro | nodes.AssignBlock):
        for inner in node.iter_child_nodes():
            _filter_what_is_printed(inner)
