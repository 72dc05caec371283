"""The whole loop for one fault: break, name, repair, prove."""

import gzip
import json
import os

from recorded import REPORTS
from running import proven

from provision import Lab

# These are planted through the API, so the cluster decides where they show.
ANYWHERE = ("image-pull-failure", "coredns-loop", "calico-wrong-autodetect")


def diagnosed(lab, name, *options):
    """With PROVISION_TEST_RECORD, the report is kept for tests/test_rules.py."""
    report = lab.inventory.with_name("report.json")
    result = lab.json("doctor", "--report", report, *options, expect=None)
    _keep(name, report.read_bytes())
    return result


def _keep(name, report):
    if os.environ.get("PROVISION_TEST_RECORD"):
        (REPORTS / f"{name}.json.gz").write_bytes(gzip.compress(report, mtime=0))


def diagnosed_then_repaired(lab, name=None):
    """In one run: the first finding, as it stands when `doctor` asks for consent, and the result."""
    report, reports = lab.inventory.with_name("report.json"), []

    def agree(_):
        reports.append(report.read_bytes())
        return True

    result = Lab.load(lab.inventory, ask=agree).doctor(fix=True, report=report, timeout=120)
    first = reports[0] if reports else report.read_bytes()
    if name:
        _keep(name, first)
    return next(iter(json.loads(first)["findings"]), None), result


def repaired(lab, *codes):
    result = lab.json("doctor", "--fix", "--yes", "--no-probe", "--timeout", "120")
    assert proven(result)  # By the proof that `verify` runs.
    assert result["findings"] == []
    assert {finding["code"] for finding in result["repaired"]} >= set(codes)
    return result


def named_and_repaired(lab, code, host, variant=""):
    findings = diagnosed(lab, f"{code}.{host or 'any'}{variant and f'.{variant}'}", "--no-probe")["findings"]
    try:
        assert [finding["code"] for finding in findings] == [code], findings
        assert host in (None, *findings[0]["hosts"])
    finally:
        repaired(lab, code)
    return findings[0]


def whole_loop(lab, code):
    (planted,) = lab.json("break", code, "--yes")["changes"]
    finding = named_and_repaired(lab, code, None if code in ANYWHERE else planted["host"])
    if not code.startswith(("flannel-", "calico-probe")) and code not in ANYWHERE:
        assert finding["hosts"] == [planted["host"]]


def assert_healthy(lab, name, probe=False):
    result = diagnosed(lab, f"healthy.{name}", *["--no-probe"] * (not probe))
    assert (result["ok"], result["findings"]) == (True, [])
    return result
