import json
import subprocess
import sys

import pytest
from recorded import ROOT


@pytest.mark.long
def test_two_hundred_hosts_take_little_memory_and_one_login_to_the_jump_host():
    command = [sys.executable, ROOT / "benchmarks" / "scale.py", "--json"]
    runs = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    print(runs)  # noqa: T201
    assert {(run["way"], run["jump_logins"]) for run in runs} == {("direct", 0), ("jump", 1)}
    assert {run["work"] for run in runs if run["hosts"] == 200} == {"exec", "facts"}
    assert max(run["megabytes"] for run in runs) < 300
