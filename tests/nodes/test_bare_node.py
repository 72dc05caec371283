"""SSH, exec and playbooks, against one bare node's real sshd."""

import os
import re
import subprocess

import pytest
import yaml
from recorded import ROOT
from running import Machines, eventually, provision, provision_json, sandbox

from provision import Lab, UnreachableError

PASSWORD = "it's $ecret"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with sandbox(tmp_path_factory.mktemp("bare"), "cluster: {name: test-bare}\ncontrol_planes: [cp1]\n") as machines:
        machines.sh(
            "cp1",
            f"useradd -m -G sudo asks; useradd -m plain\nchpasswd <<'END'\nasks:{PASSWORD}\nplain:{PASSWORD}\nEND",
        )
        yield machines


@pytest.fixture
def key(lab):
    return str(Lab.load(lab.inventory).hosts()[0].key)


@pytest.fixture
def direct(lab, tmp_path):
    """The node as a user's own machine, with the SSH settings given."""

    def write(**ssh):
        path = tmp_path / "direct.yml"
        path.write_text(yaml.safe_dump({"ssh": ssh, "control_planes": {"cp1": lab.address("cp1")}}))
        return Machines(path)

    return write


def refusal(machines):
    with pytest.raises(UnreachableError) as caught:
        machines.sh("cp1", "true")
    assert caught.value.hosts == ("cp1",)
    return caught.value.message


def test_a_node_starts_bare_and_awkward(lab):
    assert lab.sh("cp1", "for p in python3 containerd kubeadm curl; do command -v $p || true; done") == ""
    assert "dev eth0" in lab.sh("cp1", "ip route show default")
    assert "nameserver 127.0.0.53" in lab.sh("cp1", "cat /etc/resolv.conf")
    assert "127.0.1.1 cp1" in lab.sh("cp1", "cat /etc/hosts")
    assert lab.sh("cp1", "systemctl is-system-running --wait") == "running"


def test_password_login_with_password_sudo_keeps_input_intact(direct):
    done = provision("exec", direct(user="asks", password=PASSWORD).inventory, "cp1", "--", "id -u; cat", input="data")
    assert (done.returncode, done.stdout) == (0, "0\ndata")


def test_the_agent_is_used(direct, key, tmp_path, monkeypatch):
    assert "your agent" in refusal(direct(user="lab"))
    monkeypatch.setenv("SSH_AUTH_SOCK", str(tmp_path / "a"))
    with subprocess.Popen(["ssh-agent", "-D", "-a", tmp_path / "a"], stdout=subprocess.DEVNULL) as agent:
        try:
            eventually((tmp_path / "a").exists)
            subprocess.run(["ssh-add", key], check=True)
            assert direct(user="lab").sh("cp1", "id -u") == "0"
        finally:
            agent.terminate()


@pytest.mark.parametrize(
    ("ssh", "message"),
    [
        ({"user": "asks", "password": "wrong"}, "it refused the password"),
        ({"user": "asks", "password": PASSWORD, "sudo_password": "wrong"}, "sudo refused the password"),
        ({"user": "plain", "password": PASSWORD}, "plain needs sudo"),
    ],
)
def test_a_failed_login_says_why(direct, ssh, message):
    said = refusal(direct(**ssh))
    assert message in said
    assert PASSWORD not in said


def test_host_keys_are_remembered_and_checked(lab, direct, key):
    assert "host_keys is strict" in refusal(direct(user="lab", key=key, host_keys="strict"))
    machines = direct(user="lab", key=key)
    machines.sh("cp1", "true")
    old = "/etc/ssh/ssh_host_ed25519_key"
    lab.sh("cp1", f"cp -p {old} /root/key")
    # The original comes back by itself, because no login is possible meanwhile.
    lab.sh(
        "cp1",
        f"rm {old}; ssh-keygen -qt ed25519 -N '' -f {old}; systemctl restart ssh\n"
        f"systemd-run -q sh -c 'sleep 5; cp -p /root/key {old}; rm {old}.pub; systemctl restart ssh'",
    )
    try:
        assert re.search(r"has changed.*ssh-keygen -R", refusal(machines), re.DOTALL)
    finally:
        eventually(lambda: provision("exec", lab.inventory, "cp1", "--", "true").returncode == 0)


def test_exec_passes_bytes_and_status_through_a_noisy_profile(lab):
    lab.sh("cp1", "sed -i '1i echo hello; echo noise >&2' /home/lab/.bashrc")
    data = os.urandom(3_000_000)
    done = provision("exec", lab.inventory, "cp1", "--", "sh", "-c", "cat; printf 'a  b' >&2; exit 7", input=data)
    assert (done.returncode, done.stderr) == (7, b"a  b")
    assert done.stdout == data


def test_a_users_own_task_runs_from_their_playbook(lab, tmp_path):
    docs = (ROOT / "docs/playbooks.md").read_text()
    (tmp_path / "lesson.yml").write_text(re.search(r"```yaml\n(.*?)```", docs, re.DOTALL)[1])
    (tmp_path / "my_tasks.py").write_text(re.search(r"```python\n(.*?)```", docs, re.DOTALL)[1])
    command = ("run", tmp_path / "lesson.yml", lab.inventory, "--var", "course=$(id) 101")
    assert provision_json(*command)["changed"] == 3
    assert lab.sh("cp1", "cat /etc/motd /root/course") == "Welcome to $(id) 101 on cp1 (Debian 13)\n$(id) 101"
    assert lab.sh("cp1", "stat -c %a /etc/lesson") == "600"
    assert provision_json(*command)["changed"] == 0


def test_a_failed_task_stops_the_run_and_quotes_the_command(lab, tmp_path):
    (tmp_path / "fail.yml").write_text("- hosts: all\n  tasks:\n    - shell: ls /nope\n    - shell: touch /reached\n")
    error = provision_json("run", tmp_path / "fail.yml", lab.inventory, expect=1)["error"]
    assert "No such file" in error["message"]
    assert error["hosts"] == ["cp1"]
    assert not lab.attempt("cp1", "test -e /reached").ok


def test_a_misspelt_kubeadm_override_is_not_left_to_a_warning(lab):
    machines = lab.variant(
        "typo.yml", "control_planes", "kubeadm: {ClusterConfiguration: {clusterNme: x}}\ncontrol_planes"
    )
    assert "clusterNme" in machines.json("up", "--cni", "bridge", expect=1)["error"]["message"]
    assert not lab.attempt("cp1", "test -e /etc/kubernetes/admin.conf").ok
