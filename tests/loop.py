"""The whole loop for one fault: break, name, repair, prove."""

import gzip
import os

from recorded import REPORTS
from running import proven

# These are planted through the API, so the cluster decides where they show.
ANYWHERE = ("image-pull-failure", "coredns-loop", "calico-wrong-autodetect")


def diagnosed(lab, name, *options):
    """With PROVISION_TEST_RECORD, the report is kept for tests/test_rules.py."""
    report = lab.inventory.with_name("report.json")
    result = lab.json("doctor", "--report", report, *options, expect=None)
    if os.environ.get("PROVISION_TEST_RECORD"):
        (REPORTS / f"{name}.json.gz").write_bytes(gzip.compress(report.read_bytes(), mtime=0))
    return result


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
