"""SSH, exec and playbooks, against one bare node's real sshd."""

import io
import json
import os
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pexpect
import pytest
import yaml
from interrupting import Relay, playbook, started, wait_for_file
from recorded import ROOT
from running import Machines, eventually, provision, provision_json, sandbox

from provision import BusyError, Lab, Progress, TaskError, UnreachableError
from provision.model.scripts import READ_AND_RUN, as_line
from provision.remote.ssh import keepalive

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

    def write(address=None, **ssh):
        path = tmp_path / "direct.yml"
        path.write_text(yaml.safe_dump({"ssh": ssh, "control_planes": {"cp1": address or lab.address("cp1")}}))
        return Machines(path)

    return write


@pytest.fixture
def relay(lab):
    with Relay(lab.address("cp1")) as relay:
        yield relay


@pytest.fixture
def relayed(direct, relay, key):
    return direct("127.0.0.1", port=relay.port, user="lab", key=key)


@pytest.fixture
def work(lab):
    """A change that talks all the while, and ends once /tmp/work/go exists."""
    lab.sh("cp1", "rm -rf /tmp/work; mkdir /tmp/work")
    yield (
        "cd /tmp/work; echo start >> log\n"
        "until [ -e go ]; do /bin/echo out; /bin/echo err >&2; sleep 0.05; done; echo end >> log"
    )
    lab.sh("cp1", "touch /tmp/work/go")


def run_and_release(lab, path):
    """Run a playbook, and let the earlier change end only once this run says that it waits for it."""
    waited = []

    def on_event(event):
        if isinstance(event, Progress) and "which an earlier run left running" in event.text:
            waited.append(lab.sh("cp1", "cat /tmp/work/log; touch /tmp/work/go"))

    Lab.load(lab.inventory, on_event=on_event).run(path)
    assert waited == ["start"]
    return lab.sh("cp1", "cat /tmp/work/log").split()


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


@pytest.mark.parametrize(
    ("mount", "place", "code", "said"),
    [
        (
            "mkdir /var/lib/containerd; mount -t tmpfs -o size=700m tmpfs",
            "/var/lib/containerd",
            "disk-too-small",
            "/var/lib/containerd has 700 MB free, and needs 1700 MB",
        ),
        (
            "echo 'flags : fpu sse2 pni cx16 lahf_lm' > /run/kvm64; mount --bind /run/kvm64",
            "/proc/cpuinfo",
            "cpu-too-old",
            "needs an x86-64-v2 processor, and this one lacks popcnt, sse4_1, sse4_2, ssse3",
        ),
    ],
)
def test_a_host_that_cannot_carry_the_cluster_is_refused_untouched_and_doctor_agrees(lab, mount, place, code, said):
    lab.sh("cp1", f"{mount} {place}")
    try:
        refused, findings = lab.json("up", expect=2), lab.json("doctor", expect=1)["findings"]
    finally:
        lab.sh("cp1", f"umount {place}")
    assert said in refused["error"]["message"]
    assert not lab.attempt("cp1", "grep provision /etc/hosts").ok
    assert findings[0]["code"] == code and said in findings[0]["evidence"][0]


@pytest.mark.parametrize("fault", ["kill -SEGV $$", """echo '[{"id":1fan-map }]'; exit"""])
def test_links_are_read_where_ip_fails_over_their_details(lab, tmp_path, fault):
    (tmp_path / "look.py").write_text(
        "from provision import Run, task\n@task\ndef look(host):\n"
        "    yield Run('true', *(f'{k.name}:{k.kind}:{k.vxlan_port}' for k in host.links.values()))\n"
    )
    (tmp_path / "look.yml").write_text("- {hosts: all, library: look.py, tasks: [look]}")
    lab.sh("cp1", "ip link add flannel.1 type vxlan id 1 dstport 8472; ip link add cni0 type bridge")
    try:
        right = provision_json("run", tmp_path / "look.yml", lab.inventory)["changes"]
        ip = f'#!/bin/sh\ncase $* in *-details*) {fault} ;; esac\nexec /usr/bin/ip "$@"\n'
        lab.put("cp1", "/usr/local/sbin/ip", ip.encode())
        assert provision_json("run", tmp_path / "look.yml", lab.inventory)["changes"] == right
    finally:
        lab.sh("cp1", "rm -f /usr/local/sbin/ip; ip link del flannel.1; ip link del cni0")
    assert "flannel.1:vxlan:8472" in right[0]["summary"]


def test_password_login_with_password_sudo_keeps_input_intact(direct):
    done = provision("exec", direct(user="asks", password=PASSWORD).inventory, "cp1", "--", "id -u; cat", input="data")
    assert (done.returncode, done.stdout) == (0, "0\ndata")


@pytest.mark.parametrize("login", ["key", "password"])
def test_exec_gives_a_shell_a_real_terminal(lab, direct, login):
    machines = lab if login == "key" else direct(user="asks", password=PASSWORD)
    shown = io.StringIO()
    shell = pexpect.spawn(
        sys.executable,
        ["-m", "provision", "exec", str(machines.inventory), "cp1", "--", "bash"],
        timeout=60,
        encoding="utf-8",
    )
    shell.logfile_read = shown
    shell.expect("root@cp1:.*# ")
    shell.setwinsize(31, 97)
    shell.sendline("until [ $(stty size | tr ' ' x) = 31x97 ]; do sleep 0.1; done; echo re$((1))sized; sleep 600")
    shell.expect("re1sized")
    shell.sendintr()
    shell.expect("root@cp1:.*# ")
    shell.sendline("exit 7")
    shell.expect(pexpect.EOF)
    assert shell.wait() == 7
    assert "ecret" not in shown.getvalue() and "provision-" not in shown.getvalue()


def test_a_shell_that_could_not_have_the_terminal_is_refused(lab):
    command = f"{sys.executable} -m provision exec {lab.inventory} cp1 -- bash | cat"
    assert b"needs a terminal to itself" in pexpect.run(f"sh -c '{command}'", timeout=60)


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
        ({"user": "asks", "password": PASSWORD, "sudo_password": f"{PASSWORD}\nmore"}, "with a line break"),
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
    docs = (ROOT / "docs/reference/playbooks.md").read_text()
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


def test_a_second_run_is_refused_until_the_first_is_killed_and_then_waits_for_its_change(lab, relayed, work, tmp_path):
    path = playbook(tmp_path, work)
    with started("run", path, relayed.inventory) as first:
        wait_for_file(lab, "/tmp/work/log")
        refused = lab.json("reset", "--yes", expect=1)
        assert (refused["error"]["kind"], refused["error"]["hosts"], refused["changed"]) == ("hosts-busy", ["cp1"], 0)
        assert re.search(rf"`run` by \S+ on \S+ \(process {first.pid},", refused["error"]["message"])
        with pytest.raises(BusyError):
            Lab.load(lab.inventory).doctor(fix=True)
        assert Lab.load(lab.inventory, cni="bridge").plan().changed
    assert run_and_release(lab, path) == ["start", "end", "start", "end"]


def test_a_change_outlives_a_cut_connection(lab, relay, relayed, work, tmp_path):
    path = playbook(tmp_path, work)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(Lab.load(relayed.inventory).run, path)
        wait_for_file(lab, "/tmp/work/log")
        relay.cut()
        with pytest.raises(UnreachableError, match=r'lost during "cd /tmp/work.*it was cut. The host answers again'):
            first.result(30)
    assert run_and_release(lab, path) == ["start", "end", "start", "end"]


@pytest.mark.long
def test_silence_ends_a_run_and_its_lock_lapses(lab, relay, relayed, work, tmp_path, monkeypatch):
    monkeypatch.setattr(keepalive, "SILENCE_SECONDS", 3)
    monkeypatch.setattr(keepalive, "ASK_EVERY_SECONDS", 0.5)
    relayed = relayed.variant("quick.yml", "ssh:", "ssh:\n  ssh_options: {ConnectTimeout: 1}")
    # More than any buffer holds: it ends only once the node has given the silent connection up.
    flood = (
        "cd /tmp/work; echo start >> log; until [ -e go ]; do sleep 0.1; done; head -c 30M /dev/zero; echo end >> log"
    )
    with ThreadPoolExecutor() as pool:
        first = pool.submit(
            Lab.load(relayed.inventory).run, playbook(tmp_path, {"shell": {"cmd": flood, "timeout": 40}})
        )
        wait_for_file(lab, "/tmp/work/log")
        relay.flowing.clear()
        assert run_and_release(lab, playbook(tmp_path, work, name="next.yml")) == ["start", "end", "start", "end"]
        with pytest.raises(UnreachableError, match=r"nothing came from it for 3 s\. The host no longer answers"):
            first.result(45)


def test_a_quiet_command_is_not_a_silent_host(lab, monkeypatch):
    monkeypatch.setattr(keepalive, "SILENCE_SECONDS", 1.5)
    monkeypatch.setattr(keepalive, "ASK_EVERY_SECONDS", 0.1)
    assert lab.sh("cp1", "sleep 2.5; echo done") == "done"


def test_a_run_that_lost_the_host_to_another_changes_nothing_more(lab, relay, relayed, work, tmp_path):
    def on_event(event):
        if event == Progress("cp1: touch /tmp/work/late"):
            relay.flowing.clear()
            relay.cut()
            Lab.load(lab.inventory).run(playbook(tmp_path, "true", name="other.yml"))
            relay.flowing.set()

    with pytest.raises(BusyError, match="another took the host: `run` by"):
        Lab.load(relayed.inventory, on_event=on_event).run(playbook(tmp_path, "touch /tmp/work/late"))
    assert lab.sh("cp1", "ls /tmp/work") == ""


def test_ctrl_c_says_where_things_stand_and_a_daemon_holds_nothing_up(lab, work, tmp_path):
    with started("run", playbook(tmp_path, "true", f"sleep 300 &\n{work}"), lab.inventory) as run:
        wait_for_file(lab, "/tmp/work/log")
        run.send_signal(signal.SIGINT)
        result = json.loads(run.communicate(timeout=10)[0])
    assert (run.returncode, result["error"]["kind"], result["changed"]) == (130, "interrupted", 1)
    assert result["error"]["message"].splitlines()[:3] == [
        'Interrupted during "Slow work".',
        "Done: 1 change; the last was cp1: true",
        "May still be running on cp1: sleep 300 & ...",
    ]
    assert run_and_release(lab, playbook(tmp_path, "pgrep -fx 'sleep 300'")) == ["start", "end"]


def test_the_host_ends_a_change_at_its_timeout(lab, work, tmp_path):
    task = {"shell": {"cmd": "trap 'touch /tmp/work/tidied' EXIT; echo so far; sleep 301", "timeout": 0.5}}
    with pytest.raises(TaskError, match=r"(?s)no end after .*so far"):
        Lab.load(lab.inventory).run(playbook(tmp_path, task))
    assert lab.sh("cp1", "ls /tmp/work; pgrep -fx 'sleep 301' || true") == "tidied"


def test_a_script_that_arrives_in_part_is_not_run(lab):
    line = as_line("echo ran; echo more").decode()
    assert lab.sh("cp1", f"printf '{line}' | ({READ_AND_RUN})") == "ran\nmore"
    assert lab.attempt("cp1", f"printf '{line[:12]}' | ({READ_AND_RUN})").text == ""


def test_a_full_disk_leaves_the_old_file_whole(lab, tmp_path):
    lab.sh("cp1", "mkdir /small; mount -t tmpfs -o size=64k tmpfs /small; echo old > /small/file")
    with pytest.raises(TaskError, match="No space left on device"):
        Lab.load(lab.inventory).run(playbook(tmp_path, {"copy": {"dest": "/small/file", "content": "new" * 40_000}}))
    assert lab.sh("cp1", "ls -A /small; cat /small/file") == "file\nold"


@pytest.mark.long
def test_a_file_whose_upload_is_cut_stays_as_it_was(lab, relay, relayed, work, tmp_path):
    (tmp_path / "large").write_bytes(b"new\n" * 10_000_000)
    lab.sh("cp1", "echo old > /tmp/work/file")
    path = playbook(tmp_path, {"copy": {"dest": "/tmp/work/file", "src": "large"}})

    def cut_part_way():
        lab.sh("cp1", "timeout 30 sh -c 'until [ -s /tmp/work/.provision-new.* ]; do sleep 0.01; done'")
        relay.cut()

    threading.Thread(target=cut_part_way, daemon=True).start()
    with pytest.raises(UnreachableError, match='lost during "write /tmp/work/file"'):
        Lab.load(relayed.inventory).run(path)
    Lab.load(lab.inventory).run(playbook(tmp_path, "true"))
    assert lab.sh("cp1", "ls -A /tmp/work; head -c 9 /tmp/work/file") == "file\nold"


def test_timings_show_steps_changes_and_what_comes_before(lab, tmp_path):
    path = playbook(tmp_path, "sleep 0.3", "false")
    done = provision("run", path, lab.inventory, "--timings", "--json")
    assert json.loads(done.stdout)["changed"] == 1
    rows = {what: float(seconds) for seconds, what in re.findall(r"(?m)^ +([\d.]+) s +(.*)", done.stderr)}
    assert rows["In all"] > rows["Slow work"] >= rows["sleep 0.3  (cp1)"] >= 0.3
    assert {"start up", "connect  (cp1)"} < set(rows)


def test_endless_output_is_refused(lab, work, tmp_path):
    with pytest.raises(TaskError, match="printed more than 64 MB"):
        Lab.load(lab.inventory).run(playbook(tmp_path, "yes | head -c 70M"))
    with pytest.raises(TaskError, match="printed more than 64 MB"):
        lab.attempt("cp1", "head -c 70M /dev/zero")


@pytest.mark.long
def test_a_misspelt_kubeadm_override_is_not_left_to_a_warning(lab):
    machines = lab.variant(
        "typo.yml", "control_planes", "kubeadm: {ClusterConfiguration: {clusterNme: x}}\ncontrol_planes"
    )
    assert "clusterNme" in machines.json("up", "--cni", "bridge", expect=1)["error"]["message"]
    assert not lab.attempt("cp1", "test -e /etc/kubernetes/admin.conf").ok


def test_a_program_that_is_replaced_is_seen_with_its_new_version(lab, tmp_path):
    (tmp_path / "look.py").write_text(
        "from provision import Run, task\n@task\ndef look(host):\n    yield Run('true', host.programs['crio'])\n"
    )
    (tmp_path / "look.yml").write_text("- {hosts: all, library: look.py, tasks: [look]}")
    try:
        for version in ("1.33.1", "1.34.2"):
            lab.put("cp1", "/tmp/crio", f"#!/bin/sh\necho crio {version}\n".encode())
            lab.sh("cp1", "mv /tmp/crio /usr/local/bin/")
            for _ in range(2):
                (change,) = provision_json("run", tmp_path / "look.yml", lab.inventory)["changes"]
                assert change["summary"] == f"true {version}"
    finally:
        lab.sh("cp1", "rm -f /usr/local/bin/crio")


@pytest.mark.parametrize(("status", "then"), [(0, ["third"]), (1, [])])
def test_a_background_play_runs_beside_the_next_one_and_ends_before_the_third(lab, tmp_path, status, then):
    lab.sh("cp1", "rm -f /tmp/order")
    waits = {"cmd": f"until [ -e /tmp/order ]; do sleep 0.1; done; sleep 1; echo first >> /tmp/order; exit {status}"}
    plays = [
        {"hosts": "cp1", "background": True, "tasks": [{"shell": waits | {"timeout": 20}}]},
        {"hosts": "workers", "tasks": [{"shell": "false"}]},
        *({"hosts": "cp1", "tasks": [{"shell": f"echo {word} >> /tmp/order"}]} for word in ("second", "third")),
    ]
    (tmp_path / "plays.yml").write_text(yaml.safe_dump(plays))
    provision_json("run", tmp_path / "plays.yml", lab.inventory, expect=status)
    assert lab.sh("cp1", "cat /tmp/order").split() == ["second", "first", *then]
