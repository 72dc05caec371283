import json
import subprocess
import sys
from collections import Counter

import pytest
from recorded import ROOT
from running import proven, sandbox


@pytest.mark.long
def test_two_hundred_hosts_take_linear_work_little_memory_and_one_login_to_the_jump_host():
    command = [sys.executable, ROOT / "benchmarks" / "scale.py", "--json"]
    runs = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    print(runs)  # noqa: T201
    assert {(run["way"], run["jump_logins"]) for run in runs} == {("direct", 0), ("jump", 1)}
    assert {run["work"] for run in runs if run["hosts"] == 200} == {"exec", "facts"}
    assert max(run["megabytes"] for run in runs) < 300
    cpu = {(run["work"], run["way"], run["hosts"]): run["cpu_seconds"] for run in runs}
    assert max(cpu[work, way, 200] / cpu[work, way, 20] for work, way, _ in cpu) < 15  # Linear is 10, quadratic 100.


@pytest.mark.long
def test_ten_workers_are_proven_with_one_probe_and_one_path_each(tmp_path):
    workers = [f"w{number}" for number in range(1, 11)]
    text = f"cluster: {{name: test-eleven, cni: bridge}}\ncontrol_planes: [cp1]\nworkers: {workers}\n"
    with sandbox(tmp_path, text) as lab:
        result = lab.json("up")
        assert proven(result)
        assert sorted(node["metadata"]["name"] for node in lab.get("nodes")["items"]) == sorted(["cp1", *workers])
        assert any(check["detail"].endswith("on each of 11 paths") for check in result["checks"])
        started = lab.get("events --namespace kube-public --field-selector reason=Started")["items"]
        rounds = Counter(event["involvedObject"]["name"].rpartition("-")[0] for event in started)
        assert max(rounds.values()) == 11
