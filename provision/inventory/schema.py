"""The JSON Schema of our own format: the models, plus the short ways to write things."""

from typing import Any

from provision.inventory.own_format import GROUPS, InventoryFile
from provision.model.addons import ADDON_NAMES
from provision.model.documents import Document

_TEXT: Document = {"type": "string"}
_EMPTY: Document = {"type": "null"}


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
    names = {"enum": list(ADDON_NAMES)}
    settings = _either({"type": "boolean"}, {"$ref": "#/$defs/AddonSettings"}, _EMPTY)
    by_name = {"type": "object", "propertyNames": names, "additionalProperties": settings}
    top["addons"] = _either({"type": "array", "items": names}, by_name, _EMPTY)
    models["AddonSettings"]["properties"]["pool"] = _either(_TEXT, _EMPTY)
    top["version"] = {"enum": [1, "1"]}
    top["machines"] = {"type": ["string", "null"], "description": "sandbox, vagrant, or an Ansible inventory's path"}
    cluster["kubernetes"] = {"type": ["string", "number", "null"], "pattern": r"^[vV]?\d+\.\d+(\.\d+)?$"}
    cluster["cni"] = _either(models["CniSettings"]["properties"]["name"], {"$ref": "#/$defs/CniSettings"})
    cluster["untaint"] = {"enum": [True, False, "auto", None]}
    for key in ("pod_cidr", "service_cidr"):
        cluster[key] = {"type": ["string", "null"], "pattern": r"^(auto|\d+(\.\d+){3}/\d+)$"}
    for model in ("SshSettings", "HostSettings", "Hop"):
        keys = models[model]["properties"]
        for key in {"password", "sudo_password"} & set(keys):
            keys[key] = {"type": ["string", "number", "null"]}
        if "jump" in keys:
            keys["jump"] = _either(hop, {"type": "array", "items": hop})
            keys["ssh_options"] = {"type": "object"}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "provision inventory", **schema}


def _either(*choices: Document) -> Document:
    return {"anyOf": list(choices)}


def _for_editors(schema: Any) -> Any:
    """Without what only describes the Python side."""
    if isinstance(schema, dict):
        return {key: _for_editors(value) for key, value in schema.items() if key not in ("title", "default", "format")}
    return [_for_editors(item) for item in schema] if isinstance(schema, list) else schema
