"""Jinja's sandbox keeps a template from Python's insides, but not from using all memory or running for days."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import wraps
from typing import Any

from jinja2 import Template, nodes
from jinja2.compiler import CodeGenerator, Frame
from jinja2.exceptions import SecurityError
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from provision.model.limits import TEMPLATE_WORK

_ITEM = 20
_MOST_BITS = 10_000
# What these make can be far larger than what they get, so it is judged beforehand.
_TAKE_A_SIZE = {"center", "ljust", "rjust", "zfill", "expandtabs", "indent", "batch", "slice", "round", "to_bytes"}
_MULTIPLY = {"replace", "regex_replace", "join", "translate", "wordwrap"}
_FORMAT = {"format", "format_map"}


class TooLarge(SecurityError):
    def __init__(self) -> None:
        super().__init__("the template makes or repeats too much")


def size_of(value: Any) -> int:
    """Roughly its length as text. A list may hold another many times over, so counting stops at the limit."""
    size, waiting = 0, [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, list | tuple | set | dict):
            waiting += [*item, *item.values()] if isinstance(item, dict) else item
            size += _ITEM * len(item)
        elif isinstance(item, str | bytes | range):
            size += len(item)
        if size > TEMPLATE_WORK:
            raise TooLarge
    return size


class _Metered(NodeTransformer):
    """Sends whatever a template makes, prints or loops over past the meter."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        node = super().generic_visit(node)
        if isinstance(node, nodes.For):
            node.iter = _through("_turns", node.iter)
        elif isinstance(node, nodes.Output):
            node.nodes = [_through("_count", child) if isinstance(child, nodes.Name) else child for child in node.nodes]
        is_made = isinstance(node, nodes.Concat | nodes.Add | nodes.List | nodes.Dict)
        if is_made or (isinstance(node, nodes.Tuple) and node.ctx == "load"):
            return _through("_count", node)
        return node


def _through(name: str, node: nodes.Node) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno)


class _Generator(CodeGenerator):
    def visit_Template(self, node: nodes.Template, frame: Frame | None = None) -> None:
        super().visit_Template(_Metered().visit(node).set_environment(self.environment), frame)


class LimitedEnvironment(ImmutableSandboxedEnvironment):
    """For one use: it has one allowance."""

    code_generator_class = _Generator
    intercepted_binops = frozenset(("*", "**", "%"))

    def __init__(self, filters: dict[str, Callable[..., Any]], **options: Any) -> None:
        super().__init__(optimized=False, **options)
        self._spent = 0
        self.filters = {name: self._metered(name, function) for name, function in (self.filters | filters).items()}
        self.filters |= {"_count": self._count, "_turns": self._turns}
        del self.globals["lipsum"]

    def text(self, template: Template, variables: Any) -> str:
        return "".join(map(self._count, template.generate(variables)))

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        method = getattr(function, "__wrapped__", function)  # The sandbox wraps str.format.
        _judge(getattr(method, "__name__", ""), getattr(method, "__self__", None), *args, *kwargs.values())
        return self._count(super().call(context, function, *args, **kwargs), 10 * _ITEM)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "%":
            _judge("format", left, *right if isinstance(right, tuple) else [right])
        elif isinstance(left, int) and isinstance(right, int):
            if left.bit_length() * (right if operator == "**" else 1) + right.bit_length() > _MOST_BITS:
                raise TooLarge
        else:
            _judge("center", left, right)
        return self._count(super().call_binop(context, operator, left, right))

    def _metered(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def metered(*args: Any, **kwargs: Any) -> Any:
            _judge(name, *args, *kwargs.values())
            made = function(*args, **kwargs)
            return self._count(list(self._turns(made)) if isinstance(made, Iterator) else made)

        return metered

    def _count(self, value: Any, least: int = _ITEM) -> Any:
        self._spent += least + size_of(value)
        if self._spent > TEMPLATE_WORK:
            raise TooLarge
        return value

    def _turns(self, items: Iterable[Any]) -> Iterator[Any]:
        return map(self._count, items)


def _judge(name: str, *given: Any) -> None:
    if name not in _TAKE_A_SIZE | _MULTIPLY | _FORMAT:
        return
    numbers = [abs(item) for item in given if isinstance(item, int)]
    *_, second, largest = sorted([1, 1, *map(size_of, given)])
    if name in _FORMAT:
        pattern = next((item for item in given if isinstance(item, str)), "")
        widths = [int(digits) for digits in re.findall(r"[%:][^%:{}\s]{0,3}?(\d{1,20})", pattern)]
        numbers = widths + (numbers if re.search(r"\*|:.{0,3}\{", pattern) else [])
        most = max([largest, *numbers]) * len(re.findall("[%{]", pattern))
    else:
        most = largest * (second if name in _MULTIPLY else max(numbers, default=1))
    if most > 5 * TEMPLATE_WORK:
        raise TooLarge
