"""A node's labels and taints, as an inventory gives them."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import PlainValidator

from provision.model.objects import CONTROL_PLANE_TAINTS

MARKS_ANNOTATION = "provision/marks"
_WORD = r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = "[a-z0-9]([a-z0-9-]*[a-z0-9])?"
_KEY = rf"((?=[^/]{{1,253}}/){_DNS_LABEL}(\.{_DNS_LABEL})*/)?{_WORD}"
_RULE = "use up to 63 letters, digits, dots, dashes and underscores"
_EFFECTS = {effect.lower(): effect for effect in ("NoSchedule", "PreferNoSchedule", "NoExecute")}
_KUBELETS_OWN = r"(beta\.)?kubernetes\.io/(os|arch|hostname)"


@dataclass(frozen=True)
class Taint:
    key: str
    value: str
    effect: str

    @property
    def name(self) -> str:
        """A node has one taint of each name."""
        return f"{self.key}:{self.effect}"

    @property
    def keeps_pods_off(self) -> bool:
        return self.effect != "PreferNoSchedule"

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else self.name


def _checked(key: Any, value: Any) -> tuple[str, str]:
    if not (isinstance(key, str) and re.fullmatch(_KEY, key := key.strip())):
        raise ValueError(f"{key!r} cannot be a key: {_RULE}, perhaps after a prefix such as example.org/")
    value = "" if value is None else value
    if not (isinstance(value, str) and re.fullmatch(f"({_WORD})?", value := value.strip())):
        raise ValueError(f"{value!r} cannot be the value of {key}: {_RULE}")
    return key, value


def _labels(given: Any) -> dict[str, str]:
    """They may also be written as for kubectl: key=value, alone or in a list."""
    pairs: list[tuple[Any, Any]] = []
    for entry in given if isinstance(given, list) else [given]:
        pairs += entry.items() if isinstance(entry, dict) else [str(entry).partition("=")[::2]]
    labels: dict[str, str] = {}
    for key, value in (_checked(*pair) for pair in pairs):
        if re.fullmatch(_KUBELETS_OWN, key):
            raise ValueError(f"{key} is the kubelet's to set")
        if key in labels:
            raise ValueError(f"{key} is given twice")
        labels[key] = value
    return labels


def _taint(given: Any) -> Taint:
    if isinstance(given, dict) and "key" in given and set(given) <= {"key", "value", "effect"}:
        key, value, effect = given["key"], given.get("value"), given.get("effect")
    elif isinstance(given, dict) and len(given) == 1:  # With a space after its colon, YAML takes it apart.
        return _taint("{}:{}".format(*next(iter(given.items()))))
    else:
        pair, _, effect = str(given).partition(":")
        key, _, value = pair.partition("=")
    if not (known := _EFFECTS.get(str(effect).strip().lower())):
        raise ValueError(f"write a taint as key=value:EFFECT, where EFFECT is one of {', '.join(_EFFECTS.values())}")
    taint = Taint(*_checked(key, value), known)
    if taint.key in CONTROL_PLANE_TAINTS:
        raise ValueError(f"{taint.key} is set by cluster.untaint")
    if taint.key.startswith("node.kubernetes.io/"):
        raise ValueError(f"{taint.key} is Kubernetes' own to set")
    return taint


def _taints(given: Any) -> tuple[Taint, ...]:
    taints: dict[str, Taint] = {}
    for taint in map(_taint, given if isinstance(given, list) else [given]):
        if taint.name in taints:
            raise ValueError(f"{taint.name} is given twice")
        taints[taint.name] = taint
    return tuple(taints.values())


Labels = Annotated[dict[str, str], PlainValidator(_labels)]
Taints = Annotated[tuple[Taint, ...], PlainValidator(_taints)]
