"""`plan --commands`, on recorded facts. A real shell judges what it prints."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from recorded import addon_decision, snapshot, with_file

from provision.decide.teardown import plan_teardown
from provision.engine.apply import Applier
from provision.engine.playbook import built_in_playbook
from provision.engine.runner import Runner
from provision.engine.scope import RunVariables
from provision.lab.commands import CommandWriter
from provision.lab.loading import load_inventory
from provision.lab.session import read_plays, task_parameters
from provision.model.scripts import edit, write

pytestmark = pytest.mark.skipif(sys.platform != "linux" or not shutil.which("bash"), reason="needs GNU's tools")

BARE, RUNNING = snapshot("bare"), snapshot("running")
LINES = st.lists(st.sampled_from(["", "a", "  b", "\tc", "END", "$x `y` \\n", "it's \\", "# &/"]), min_size=1)


class EveryChangeIsNeeded(Applier):
    def is_needed(self, planned):
        return True


def commands(folder, seen, addons=None, **options):
    decided = addon_decision(folder, seen, addons, **options)
    inventory = load_inventory(folder / "inventory.yml", {})
    teardown = plan_teardown(inventory, seen, decided.to_reset, True)
    runner = Runner(
        EveryChangeIsNeeded(seen.hosts, None, None, None),
        RunVariables(inventory),
        task_parameters(decided.cluster, teardown),
    )
    plan = runner.plan(read_plays(RunVariables(inventory), built_in_playbook("up.yml")), seen)
    return list(CommandWriter(inventory.path, folder / "out", bool(inventory.proxy)).commands(plan))


def bash(script, *options):
    subprocess.run(["bash", "-e", *options], input=script, text=True, check=True)


@settings(max_examples=60)
@given(LINES, LINES)
def test_a_written_and_then_edited_file_is_exactly_as_meant(tmp_path_factory, before, after):
    file = tmp_path_factory.mktemp("edit") / "a folder" / "file"
    old, new = ("".join(f"{line}\n" for line in lines) for lines in (before, after))
    bash(write(str(file), f"{old}HERE\n", fill={"HERE": "$(echo filled)"}))
    assert file.read_text() == f"{old}filled\n"
    bash(write(str(file), old, 0o600) + "\n" + edit(str(file), old, new))
    assert file.read_text() == new


@pytest.mark.parametrize("cni", ["bridge", "flannel", "calico"])
@pytest.mark.parametrize("seen", [BARE, RUNNING], ids=["bare", "rebuild"])
def test_every_step_has_a_reason_and_is_valid_shell(tmp_path, seen, cni):
    steps = commands(tmp_path, seen, "[metallb, local-path]", cluster=f"cni: {cni}", rebuild=True)
    assert all(step.why.endswith(".") and "\n" not in step.why for step in steps)
    bash("\n".join(step.script for step in steps), "-n")
    assert any("DESTROYS" in step.why for step in steps) == (seen is RUNNING)
    joins = [step.hosts for step in steps if step.task == "kubeadm_join"]
    assert joins == [("cp1",), ("w1",), ("w2",)]


def test_a_long_manifest_is_sent_from_a_file_in_its_turn(tmp_path):
    steps = [step for step in commands(tmp_path, BARE, "[metallb]") if step.task == "install_addons"]
    assert [step.hosts for step in steps[:2]] == [(), ("cp1",)]
    with Path(steps[0].script.rpartition("< ")[2]).open() as file:
        assert "DaemonSet" in {item["kind"] for item in yaml.safe_load_all(file)}
    order = ["Established", "endpointslices", "kind: IPAddressPool", "rollout status"]
    assert [word for step in steps for word in order if word in step.script] == order


def test_no_password_is_printed(tmp_path):
    extra = (
        "proxy: {http: 'http://user:hunter2@proxy.test'}\n"
        "mirrors: {packages: 'https://user:hunter2@m.test', registries: {quay.io: 'https://user:hunter2@m.test'}}\n"
        "kubeadm: {InitConfiguration: {certificateKey: hunter2}}\n"
    )
    config = 'version = 2\n[plugins."io.containerd.grpc.v1.cri".registry.configs.r.auth]\npassword = "hunter2"\n'
    steps = commands(tmp_path, with_file(BARE, "w1", "/etc/containerd/config.toml", config), extra=extra)
    text = "\n".join(step.script for step in steps)
    assert "hunter2" not in text and "dXNlcjpodW50ZXIy" not in text
    assert all("in place of ***" in step.why for step in steps if "***" in step.script)
    assert "proxy.env; set +a\napt-get update" in text


def test_a_plain_lab_gets_what_a_course_teaches(tmp_path):
    steps = commands(tmp_path, BARE, cluster="cni: calico")
    for host in ("cp1", "w1"):
        assert sum(2 + step.script.count("\n") for step in steps if host in (step.hosts or ("cp1",))) <= 65
    text = "\n".join(step.script for step in steps)
    assert "--apiserver-advertise-address 192.168.208.10" in text and "--node-ip=192.168.208.11" in text
    assert [word for word in ("--config", "kube-api-qps", "ECDSA", "--skip-token-print") if word in text] == []
    assert text.count("--print-join-command") == 1


def test_only_what_no_flag_can_say_goes_into_a_file(tmp_path):
    extra = "kubeadm: {KubeletConfiguration: {maxPods: 50}, JoinConfiguration: {skipPhases: [preflight]}}\n"
    text = "\n".join(step.script for step in commands(tmp_path, BARE, extra=extra))
    assert "maxPods: 50" in text and "kubeadm init --config" in text and "--skip-phases preflight" in text
    assert [word for word in ("KubeProxyConfiguration", "JoinConfiguration", "kube-api-qps") if word in text] == []
