"""A cause, a task, an add-on and a pod network each take one new file. These are the manual's examples."""

import json
import os
import shutil
import subprocess
import sys
import textwrap

import pytest
from recorded import HOSTS, ROOT, report_text

from provision.files.downloads import cached_copy
from provision.files.text import write_private

EXAMPLES = ROOT / "docs" / "development" / "examples"


class Copy:
    """The package in a scratch folder, with one file more."""

    def __init__(self, folder, example, package):
        self.folder = folder
        shutil.copytree(ROOT / "provision", folder / "provision")
        shutil.copy(EXAMPLES / example, folder / "provision" / package)

    def python(self, *arguments):
        paths = os.pathsep.join(map(str, (self.folder, ROOT / "tests", ROOT / "scripts")))
        environment = {**os.environ, "PYTHONPATH": paths, "PYTHONUTF8": "1"}
        done = subprocess.run(
            [sys.executable, *arguments], cwd=self.folder, env=environment, capture_output=True, encoding="utf-8"
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def provision(self, *arguments):
        return self.python("-m", "provision", *arguments)

    def schema(self):
        """As `make reference` would write it."""
        return json.dumps(self.evaluate("from inventory_schema import inventory_schema; answer = inventory_schema()"))

    def evaluate(self, script):
        """What the script leaves in `answer`. It has `here`, the scratch folder."""
        whole = f"import json, pathlib\nhere = pathlib.Path()\n{textwrap.dedent(script)}\nprint(json.dumps(answer))"
        return json.loads(self.python("-c", whole))


@pytest.fixture
def downloaded(tmp_path, monkeypatch):
    """A pinned manifest that is in the cache is not fetched."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    copies = {name: cached_copy("", f"{name}-v1.0.0.yaml") for name in ("greeter", "tinynet")}
    for name, copy in copies.items():
        write_private(copy, (EXAMPLES / f"{name}.yaml").read_text(encoding="utf-8").encode())
    yield
    for copy in copies.values():
        copy.unlink()


def test_a_cause_with_its_repair_and_fault(tmp_path):
    copy = Copy(tmp_path, "cordoned.py", "doctor/causes")
    assert "`provision doctor --fix` does that" in copy.provision("explain", "node-cordoned")
    faults = json.loads(copy.provision("break", "--list", "--json"))["faults"]
    assert {fault["code"]: fault["description"] for fault in faults}["node-cordoned"] == "Cordon a worker."

    report = json.loads(report_text("healthy.flannel"))
    report["snapshot"]["snapshot"]["cluster"]["nodes"]["w1"]["taints"] = ["node.kubernetes.io/unschedulable:NoSchedule"]
    (tmp_path / "report.json").write_text(json.dumps(report), encoding="utf-8")
    (finding,) = json.loads(copy.provision("doctor", "--from", "report.json", "--json"))["findings"]
    assert (finding["code"], finding["severity"], finding["hosts"]) == ("node-cordoned", "warning", ["w1"])

    answer = copy.evaluate("""
        from recorded import HOSTS, inventory
        from provision.doctor.diagnose import diagnose
        from provision.doctor.report import from_json

        diagnosis = diagnose(from_json("report.json", (here / "report.json").read_text()))
        (found,) = diagnosis.found
        (repair,) = found.plan_repair(diagnosis.case, inventory(here, HOSTS))
        fault, _ = found.cause.its_fault.steps(diagnosis.case.machines["w2"])
        answer = {"host": repair.record.host, "repair": repair.change.script, "fault": fault.script}
    """)
    assert answer["host"] == "cp1"
    assert answer["repair"].endswith("k uncordon node/w1")
    assert answer["fault"].endswith("k cordon w2")


def test_a_task(tmp_path):
    copy = Copy(tmp_path, "links.py", "tasks/general")
    (tmp_path / "link.yml").write_text("- {hosts: w1, tasks: [symlink: {path: /bin/k c, target: /bin/kubectl}]}")
    answer = copy.evaluate("""
        from recorded import HOSTS, inventory
        from provision.engine.playbook import PlaybookReader
        from provision.engine.scope import RunVariables
        from provision.tasks import TASKS

        (play,) = PlaybookReader(RunVariables(inventory(here, HOSTS)), TASKS).read(here / "link.yml")
        answer = [change.script for step in play.steps[1:] for change in step.task(**step.arguments({}))]
    """)
    assert answer == ["ln -sfT -- /bin/kubectl '/bin/k c'"]


def decided(copy, decision, manifest, namespace):
    return copy.evaluate(f"""
        from recorded import addon_decision, decision, snapshot
        from provision.facts.cluster import is_system
        from provision.model.objects import pod_specs
        from provision.tasks.node.firewall import openings

        cluster = {decision}.cluster
        (pod,) = pod_specs(cluster.{manifest}.objects)
        answer = dict(
            environment=pod["containers"][0]["env"],
            ports=[f"{{one.protocol}} {{one.port}}" for one in openings(cluster.node("w1"), cluster)],
            is_watched=is_system("{namespace}"),
        )
    """)


def test_an_addon(tmp_path, downloaded):
    copy = Copy(tmp_path, "greeter.py", "addons")
    (tmp_path / "lab.yml").write_text(f"{HOSTS}addons: [greeter]")
    assert "no mistake" in copy.provision("inventory", "lab.yml", "--check")
    assert '"greeter"' in copy.schema()

    decision = "addon_decision(here, snapshot('bare'), '[greeter]')"
    answer = decided(copy, decision, "addon_manifests['greeter']", "greeter")
    assert answer["environment"] == [{"name": "GREETING", "value": "Hello from lab"}]
    assert "tcp 8080" in answer["ports"]
    assert answer["is_watched"]


def test_a_pod_network(tmp_path, downloaded):
    copy = Copy(tmp_path, "tinynet.py", "cni/networks")
    (tmp_path / "lab.yml").write_text(f"{HOSTS}cluster: {{cni: tinynet}}")
    assert "no mistake" in copy.provision("inventory", "lab.yml", "--check")
    assert '"tinynet"' in copy.schema()

    decision = "decision(here, snapshot('bare'), 'cni: tinynet, pod_cidr: 10.200.0.0/16')"
    answer = decided(copy, decision, "cni_manifest", "tinynet")
    assert answer["environment"] == [{"name": "POD_RANGE", "value": "10.200.0.0/16"}]
    assert "udp 4790" in answer["ports"]
    assert answer["is_watched"]
