"""The JSON Schema of our own format: the models, plus the short ways to write things."""

from typing import Any, get_args

from provision.addons import ADDONS
from provision.inventory.own_format import GROUPS, InventoryFile
from provision.inventory.settings import CNI_NAMES
from provision.model.documents import Document
from provision.model.fields import Encapsulation
from provision.model.hosts import HostKeyPolicy
from provision.model.runtimes import Runtime

_TEXT: Document = {"type": "string"}
_EMPTY: Document = {"type": "null"}
_SCALAR: Document = {"type": ["string", "number", "null"]}  # Text that YAML may take for a number.


def inventory_schema() -> Document:
    schema: Document = _for_editors(InventoryFile.model_json_schema())
    top, models = schema["properties"], schema["$defs"]
    cluster = models["ClusterSettings"]["properties"]
    hop = _either(_TEXT, {"$ref": "#/$defs/Hop"})
    for group in GROUPS:
        hosts = {"type": "object", "additionalProperties": _either({"$ref": "#/$defs/HostSettings"}, _TEXT, _EMPTY)}
        top[group] = _either(hosts, {"type": "array", "items": _TEXT, "uniqueItems": True}, _EMPTY)
    for section in ("cluster", "ssh", "sandbox", "vagrant", "mirrors", "kubeadm", "manifests", "vars"):
        top[section] = _either(top[section], _EMPTY)
    names = _any_case(*ADDONS)
    own = (_for_editors(model.model_json_schema()) for model in dict.fromkeys(a.settings for a in ADDONS.values()))
    models["AddonSettings"] = _either({"type": "boolean"}, *own, _EMPTY)
    settings = {"$ref": "#/$defs/AddonSettings"}
    by_name = {"type": "object", "propertyNames": names, "additionalProperties": settings}
    top["addons"] = _either({"type": "array", "items": _either(names, by_name)}, names, by_name, _EMPTY)
    top["version"] = {"enum": [1, "1"]}
    top["machines"] = {"type": ["string", "null"], "description": "sandbox, vagrant, or an Ansible inventory's path"}
    cluster["kubernetes"] = {"type": ["string", "number", "null"], "pattern": r"^[vV]?\d+\.\d+(\.\d+)?$"}
    cluster["name"] = models["VagrantSettings"]["properties"]["box_version"] = _SCALAR
    release = {"enum": [12, 13, "12", "13"]}
    models["SandboxSettings"]["properties"]["debian"] = _either(
        release, {"type": "object", "additionalProperties": release}
    )
    cni = models["CniSettings"]["properties"]
    cni["name"] = _either(_any_case(*CNI_NAMES), _EMPTY)
    cni["encapsulation"] = _either(_any_case(*get_args(Encapsulation)), _EMPTY)
    chart = models["ChartSettings"]
    chart["properties"]["version"] = _SCALAR
    cni["chart"] = {**chart, "required": ["chart"]}
    cluster["cni"] = _either(cni["name"], {"$ref": "#/$defs/CniSettings"}, cni["chart"])
    cluster["runtime"] = _either(_any_case(*get_args(Runtime)), _EMPTY)
    cluster["endpoint"] = _either(_TEXT, _EMPTY)
    cluster["untaint"] = _either({"type": "boolean"}, _any_case("auto"), _EMPTY)
    for key in ("pod_cidr", "service_cidr"):
        cluster[key] = _either({**_TEXT, "pattern": r"^\d+(\.\d+){3}/\d+$"}, _any_case("auto"), _EMPTY)
    host = models["HostSettings"]["properties"]
    marks = _either(_TEXT, {"type": "object"})
    host["labels"] = host["taints"] = _either(marks, {"type": "array", "items": marks}, _EMPTY)
    for model in ("SshSettings", "HostSettings", "Hop"):
        keys = models[model]["properties"]
        for key in {"password", "sudo_password"} & set(keys):
            keys[key] = _SCALAR
        if "jump" in keys:
            keys["jump"] = _either(hop, {"type": "array", "items": hop})
            keys["host_keys"] = _any_case(*get_args(HostKeyPolicy))
            keys["ssh_options"] = {"type": "object"}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "provision inventory", **schema}


def _either(*choices: Document) -> Document:
    return {"anyOf": list(choices)}


def _any_case(*words: str) -> Document:
    """The list is for completion. A schema's patterns have no flag for case."""
    spelt = ("".join(f"[{c}{c.upper()}]" if c.isalpha() else c for c in word) for word in words)
    return _either({"enum": list(words)}, {**_TEXT, "pattern": f"^({'|'.join(spelt)})$"})


def _for_editors(schema: Any) -> Any:
    """Without what only describes the Python side."""
    if isinstance(schema, dict):
        return {key: _for_editors(value) for key, value in schema.items() if key not in ("title", "default", "format")}
    return [_for_editors(item) for item in schema] if isinstance(schema, list) else schema
