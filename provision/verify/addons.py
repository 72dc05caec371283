"""Use each add-on as a user would."""

import json
import secrets
from collections.abc import Sequence

from provision.addons import ADDONS
from provision.addons.base import Addon, AddonFacts, AddonTrial
from provision.engine.reporter import Reporter
from provision.model.documents import Document
from provision.model.objects import IN_PROBE_NAMESPACE
from provision.model.result import Check
from provision.remote.kubectl import Kubectl
from provision.remote.pace import poll
from provision.verify.probes import probe_labels, sweep

_LABEL = "provision-addon-probe"


def check_addons(
    kubectl: Kubectl, found: AddonFacts, nodes: Sequence[str], seconds: float, reporter: Reporter
) -> list[Check]:
    run = f"{_LABEL}-{secrets.token_hex(3)}"
    trials: list[tuple[Addon, AddonTrial]] = []
    objects: list[Document] = []
    for addon in (ADDONS[name] for name in found.ours):
        trial = AddonTrial(kubectl, f"{run}-{addon.name}", nodes)
        if (probes := addon.probes(trial.name, found.objects.get(addon.name, ()))) is not None:
            trials.append((addon, trial))
            objects += probes
    for item in objects:
        item["metadata"]["labels"] |= probe_labels(kubectl, _LABEL, run)
    manifest = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})

    def look() -> list[Check]:
        checks = [addon.check(trial) for addon, trial in trials]
        if failed := [check for check in checks if not check.ok]:
            reporter.progress(failed[0].detail)
        return checks

    def has_volumes() -> bool:
        return run in kubectl("get", "persistentvolumes", "--output=jsonpath={.items[*].spec.claimRef.name}").text

    try:
        if objects and not (created := kubectl("create", IN_PROBE_NAMESPACE, "-f=-", stdin=manifest)).ok:
            return [Check("addon-probes", False, f"the API server refused the probes: {created.complaint}")]
        checks = poll(look, lambda checks: all(check.ok for check in checks), seconds, every=1)
        for (addon, trial), check in zip(trials, checks, strict=True):
            if check.ok and (directions := addon.directions(trial)):
                reporter.note(directions)
        return checks
    finally:
        kinds = dict.fromkeys(("Pod", "Service", "PersistentVolumeClaim", *(item["kind"] for item in objects)))
        sweep(kubectl, ",".join(kinds), _LABEL, run, "--timeout=20s")
        if any(item["kind"] == "PersistentVolumeClaim" for item in objects):
            poll(has_volumes, lambda remain: not remain, 30)
