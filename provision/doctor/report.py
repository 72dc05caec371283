"""Reports that are safe to post: Markdown for people, and JSON that can be diagnosed again."""

import json
import os
import re
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from provision.doctor.blame import suspects
from provision.doctor.case import Case
from provision.doctor.diagnose import Diagnosis, diagnose
from provision.files.text import read_text, write_private
from provision.model.comparison import Comparison, Difference, NewText
from provision.model.documents import Document
from provision.model.errors import InputError
from provision.model.examination import Examination
from provision.model.host_facts import Docker, HostFacts, NetworkState
from provision.model.paths import CNI_CONFIGS
from provision.model.result import Result
from provision.model.runtimes import PROGRAMS, SERVICES
from provision.model.secrets import scrubbed, without_secrets

_VERSION = 2
_CONFIG_KEYS = (
    *("cniVersion", "cniVersions", "name", "type", "plugins", "bridge", "ipam", "subnet", "ranges", "mtu"),
    *("Network", "Backend", "Type", "MTU"),
)
_SUFFIXES = (".json", ".md", ".markdown", ".txt")


def as_json(diagnosis: Diagnosis) -> str:
    examination = diagnosis.case.examination
    document = {
        "report": _VERSION,
        "findings": [asdict(finding) for finding in diagnosis.findings],
        "unchecked": diagnosis.unchecked,
        "snapshot": TypeAdapter(Examination).dump_python(_reduced(examination)),
    }
    return json.dumps(_cleaned(document), indent=1) + "\n"


def from_json(source: str, text: str) -> Examination:
    try:
        document = json.loads(text)
        version = document["report"]
    except (ValueError, LookupError, TypeError, RecursionError):
        raise InputError(f"{source} is not a JSON report. `doctor --report NAME.json` writes one.") from None
    if version not in (1, _VERSION):
        raise InputError(f"{source} is a report of version {version}. This provision reads versions 1 and {_VERSION}.")
    if version == 1:
        with suppress(LookupError, TypeError, AttributeError):  # What is damaged is named below.
            _migrate_from_version_1(document["snapshot"])
    try:
        examination = TypeAdapter(Examination).validate_python(document.get("snapshot"))
    except ValidationError as error:
        place = ".".join(map(str, ("snapshot", *error.errors()[0]["loc"])))
        raise InputError(f"{source} is damaged at {place}: {error.errors()[0]['msg']}.") from None
    if set(examination.vitals) != set(examination.snapshot.hosts):
        raise InputError(f"{source} is damaged: its parts list different hosts.")
    return examination


def _migrate_from_version_1(examination: Document) -> None:
    """It had two forms of a service and of a pool, and Calico's name in two keys."""
    snapshot = examination["snapshot"]
    if snapshot.get("cluster"):
        snapshot["cluster"]["pools"] = examination["details"]["calico_pools"]
    for name, vitals in examination["vitals"].items():
        host, units = snapshot["hosts"][name], vitals["units"]
        for unit, service in host["services"].items():
            file_state = "enabled" if service["enabled"] else "disabled" if service.get("exists") else ""
            service.update({"file_state": file_state, **units.get(unit, {})})
        host["services"] = units | host["services"]
        host["kubernetes"].setdefault("runtime", next(r for r, names in SERVICES.items() if vitals["runtime"] in names))
        vitals["proxies"] = {unit: found["proxy"] for unit, found in units.items()}
        vitals["cni_token_is_refused"] = vitals["calico_is_unauthorized"]


def as_markdown(diagnosis: Diagnosis) -> str:
    case, plane = diagnosis.case, diagnosis.case.control_plane

    def prose(text: object) -> str:
        return re.sub(r"[\\`*_\[\]<>|#&!~@$]|:(?=//)|(?<=www)\.", r"\\\g<0>", scrubbed(str(text)))

    lines = ["# Report from provision doctor", ""]
    if plane:
        ranges = f"pods {', '.join(map(str, case.pod_ranges)) or 'not set'}, Services {plane.service_cidr}"
        lines += [f"Kubernetes {plane.version}, pod network {case.cni}, {ranges}.", ""]
    lines += ["| Host | Role | Address | System | Runtime | Node |", "|---|---|---|---|---|---|"]
    for machine in case.machines.values():
        system, node, runtime = machine.facts.system, machine.node, PROGRAMS[machine.facts.kubernetes.runtime]
        cells = (
            machine.name,
            "control plane" if machine.is_control_plane else "worker" if machine.is_member else "none",
            machine.lab_address or "",
            f"{system.description}, {system.cpus} CPU, {system.memory_mb} MB",
            f"{runtime} {machine.facts.programs.get(runtime) or ''}",
            "unknown" if node is None else "silent" if machine.is_silent else "Ready" if node.ready else "NotReady",
        )
        lines.append(f"| {' | '.join(map(prose, cells))} |")
    for finding in diagnosis.findings:
        lines += [
            "",
            f"## {finding.severity}: {finding.code}",
            "",
            f"On {prose(', '.join(finding.hosts))}: {prose(finding.summary)}.",
            "",
        ]
        # Nothing on one line can end an indented block, or be markup inside one.
        lines += [*(f"    {line}" for line in finding.evidence), "", f"Fix: {prose(finding.fix)}"]
    lines += [] if diagnosis.findings else ["", "Nothing was found."]
    lines += (
        ["", "## Not checked", "", *(f"- {prose(what)}" for what in diagnosis.unchecked)] if diagnosis.unchecked else []
    )
    return "\n".join(lines) + "\n"


def _reduced(examination: Examination) -> Examination:
    """A config can hold a secret under any name, so all but what rules read is left out, not searched."""

    def host(facts: HostFacts) -> HostFacts:
        return replace(
            facts,
            files={p: _outline(text) for p, text in facts.files.items() if p.startswith(f"{CNI_CONFIGS}/")},
            digests=dict.fromkeys(facts.digests, ""),
            kubernetes=replace(facts.kubernetes, ca_certificate=None),
            kubernetes_sources=(),
            docker=Docker(),
            network_state=NetworkState(),
            unfinished_build=None,
        )

    snapshot, settings = examination.snapshot, examination.details.settings
    forwards = "\n".join(re.findall(r"(?m)^\s*forward .*", settings.get("Corefile", "")))
    return replace(
        examination,
        snapshot=replace(snapshot, hosts={name: host(facts) for name, facts in snapshot.hosts.items()}),
        comparison=_only_suspects(examination),
        vitals={name: replace(vitals, files={}) for name, vitals in examination.vitals.items()},
        details=replace(
            examination.details,
            settings={"Corefile": forwards, "net-conf.json": _outline(settings.get("net-conf.json", "{}"))},
        ),
    )


def _only_suspects(examination: Examination) -> Comparison | None:
    def bare(difference: Difference) -> Difference:
        return replace(difference, source=replace(difference.source, text=""), remedy=difference.remedy and NewText(""))

    if not (comparison := examination.comparison):
        return None
    differences = dict.fromkeys(suspect.difference for suspect in suspects(Case(examination)))
    return replace(comparison, differences=tuple(map(bare, differences)), cleared=tuple(map(bare, comparison.cleared)))


def _outline(config: str) -> str:
    try:
        return json.dumps(json.loads(config, object_hook=lambda item: {k: item[k] for k in item if k in _CONFIG_KEYS}))
    except ValueError:
        return " ".join(["not JSON:", *re.findall(r'"(?:name|type|subnet)"\s*:\s*"[^"]*"', config)])


def _cleaned(value: Any) -> Any:
    if isinstance(value, dict):
        return {_cleaned(key): _cleaned(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_cleaned(item) for item in value]
    if isinstance(value, str):
        return without_secrets(value)
    return to_jsonable_python(value)


def check_report_path(path: Path) -> None:
    """Its ending also keeps a slip of the hand from overwriting an inventory."""
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"The name of a report ends in .md or .json, which {path} does not.")
    if path.is_dir() or not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise InputError(f"Cannot write {path}: that is not a file in a folder that you may write in.")


def write_report(path: Path, diagnosis: Diagnosis) -> None:
    text = as_json(diagnosis) if path.suffix.lower() == ".json" else as_markdown(diagnosis)
    write_private(path, text.encode())


def diagnose_report(path: str | os.PathLike[str]) -> Result:
    """Diagnose the snapshot in a JSON report, by today's rules. Connects to nothing."""
    diagnosis = diagnose(from_json(str(path), read_text(Path(path))))
    return Result(findings=diagnosis.findings, unchecked=diagnosis.unchecked)
