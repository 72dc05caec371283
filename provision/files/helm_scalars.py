"""What a word without quotes means among a chart's values. Helm's YAML differs from Ansible's."""

import re
from collections.abc import Sequence
from itertools import pairwise

_OWNERS = ("charts", "chart", "cni", "helm")
_TRUE = re.compile("y|Y|yes|Yes|YES|on|On|ON|true|True|TRUE")
_FALSE = re.compile("n|N|no|No|NO|off|Off|OFF|false|False|FALSE")
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[oO]?[0-7]+|0[bB][01]+|0|[1-9][0-9]*)")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_IS_SPELLED = re.compile(r"(?i).*(tag|version|password|passwd|secret|token|pin)")
_LARGEST_EXACT = 2**53  # Helm holds every number as a float.
_LONGEST_NUMBER = 100


def is_chart_value(place: Sequence[str | int]) -> bool:
    """Below the `values` of an entry in `charts`, of a pod network's chart, or of the task `helm`."""
    keys = [key for key in place if isinstance(key, str)]
    return any(outer.rpartition(".")[2] in _OWNERS and key == "values" for outer, key in pairwise(keys[:-1]))


def as_helm_reads(text: str, key: str) -> bool | int | float | str:
    """But a number stays text where Helm would spoil it: a long id, or a tag 1.10, or a password 0123."""
    if _TRUE.fullmatch(text) or _FALSE.fullmatch(text):
        return bool(_TRUE.fullmatch(text))
    number = _number(text.replace("_", "")) if len(text) < _LONGEST_NUMBER and not text.startswith("_") else None
    if number is None or abs(number) > _LARGEST_EXACT or (_IS_SPELLED.fullmatch(key) and f"{number:.16g}" != text):
        return text
    return number


def _number(text: str) -> float | None:
    if _INTEGER.fullmatch(text):
        return int(text, 8 if re.match(r"[-+]?0[0-7]", text) else 0)
    return float(text) if _FLOAT.fullmatch(text) else None
