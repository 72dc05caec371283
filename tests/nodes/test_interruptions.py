"""Interruptions that take their real time, on one bare node. The quick ones are in test_bare_node.py."""

import json
import signal
import socket
from pathlib import Path

import pytest
from interrupting import Relay, playbook, started, wait_for_file
from running import eventually, proven, provision, provision_json, sandbox

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    text = "cluster: {name: test-interruptions, cni: bridge}\ncontrol_planes: [cp1]\n"
    with sandbox(tmp_path_factory.mktemp("interruptions"), text) as machines:
        yield machines


def error_of(run, seconds):
    stdout, stderr = run.communicate(timeout=seconds)
    assert "Traceback" not in stderr
    return run.returncode, json.loads(stdout)["error"]["message"]


def through(lab, relay):
    return lab.as_own_machines("own.yml", port=relay.port).variant(
        "relayed.yml", f"cp1: {lab.address('cp1')}", "cp1: 127.0.0.1"
    )


def test_a_package_that_was_cut_off_while_it_was_set_up_is_finished(lab):
    package = "Package: cut\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: none\n"
    lab.sh("cp1", "mkdir -p /tmp/cut/DEBIAN")
    lab.put("cp1", "/tmp/cut/DEBIAN/control", package.encode())
    lab.put("cp1", "/tmp/cut/DEBIAN/postinst", b"#!/bin/sh\n! mkdir /tmp/once || kill -KILL $PPID\n")
    lab.sh("cp1", "chmod -R 755 /tmp/cut; dpkg-deb --build /tmp/cut; ! dpkg --install /tmp/cut.deb")
    assert "dpkg was interrupted" in lab.attempt("cp1", "apt-get --yes install bash").complaint
    lab.json("prepare")
    assert lab.sh("cp1", "dpkg --audit") == ""
    lab.json("sandbox down")
    lab.json("sandbox up")


def test_a_download_that_stalls_is_given_up_and_tried_again(lab):
    lab.sh("cp1", "echo 127.0.0.1 slow.test >> /etc/hosts; systemd-run -q systemd-socket-activate -l 80 sleep 600")
    slow = lab.as_own_machines("own.yml").variant(
        "slow.yml", "packages: http://mirror.sandbox", "packages: http://slow"
    )
    with started("prepare", slow.inventory) as run:
        eventually(lambda: lab.sh("cp1", "ss -Htn state established dst 127.0.0.1:80"), 300)
        lab.sh("cp1", "hosts=$(sed 's/127.0.0.1 slow/203.0.113.1 slow/' /etc/hosts); echo \"$hosts\" > /etc/hosts")
        stdout, stderr = run.communicate(timeout=600)
    assert run.returncode == 0, stderr
    assert "Operation too slow" in Path(json.loads(stdout)["log"]).read_text()
    lab.json("sandbox down")
    lab.json("sandbox up")


def test_prepare_survives_a_held_apt_lock_and_a_mirror_that_fails_at_first(lab):
    # apt locks with fcntl, which flock(1) does not see; an apt that waits in a hook holds the real lock.
    hook = "touch /tmp/locked; until [ -e /tmp/unlock ]; do sleep 0.2; done"
    lab.sh("cp1", f"apt-get -q update; systemd-run -q apt-get -y -o 'DPkg::Pre-Invoke::={hook}' install ethtool")
    wait_for_file(lab, "/tmp/locked")
    lab.sh("cp1", "rm /var/lib/apt/lists/*_*")
    own = lab.as_own_machines("own.yml")
    lab.sh("cp1", "cd /etc; mv resolv.conf resolv.good; echo nameserver 127.0.0.9 > resolv.conf")
    with started("prepare", own.inventory) as run:
        eventually(lambda: lab.attempt("cp1", "pgrep -f '^apt-get install --yes'").ok)
        lab.sh("cp1", "sleep 5; touch /tmp/unlock; sleep 15; mv /etc/resolv.good /etc/resolv.conf")
        stdout, stderr = run.communicate(timeout=600)
    assert run.returncode == 0, stderr
    log = Path(json.loads(stdout)["log"]).read_text()
    assert "Could not get lock" in log
    assert "Temporary failure resolving" in log
    assert own.json("prepare")["changed"] == 0


def test_a_slow_link_that_loses_packets_works(lab, tmp_path):
    drop = "add table ip loss; add chain ip loss in { type filter hook input priority 0; }; add rule ip loss in"
    lab.sh("cp1", "command -v nft || { apt-get -q update; apt-get -qy install nftables; }")
    lab.sh("cp1", f"nft '{drop} tcp dport 22 numgen random mod 100 < 5 counter drop'")
    try:
        with Relay(lab.address("cp1"), delay=0.2, loss=0.05) as relay:
            slow = through(lab, relay)
            path = playbook(tmp_path, {"copy": {"dest": "/tmp/large", "content": "x" * 900_000}}, "sleep 3")
            assert provision_json("run", path, slow.inventory)["changed"] == 2
            assert slow.json("prepare")["ok"]
        assert lab.sh("cp1", "wc -c < /tmp/large") == "900000"
        assert "packets 0 " not in lab.sh("cp1", "nft list table ip loss")
    finally:
        lab.sh("cp1", "nft delete table ip loss")


def test_a_silent_jump_host_ends_the_run_and_its_lock_lapses(lab, tmp_path):
    with Relay(lab.address("cp1")) as relay:
        behind = lab.as_own_machines("behind.yml", jump=f"lab@127.0.0.1:{relay.port}")
        with started("run", playbook(tmp_path, "touch /tmp/begun; sleep 20"), behind.inventory) as first:
            wait_for_file(lab, "/tmp/begun")
            relay.flowing.clear()
            with started("run", playbook(tmp_path, "true", name="next.yml"), lab.inventory) as second:
                status, message = error_of(first, 90)
                assert "still lives" in second.communicate(timeout=30)[1]
    assert (status, second.returncode) == (3, 0)
    assert "nothing came from it for 60 s, on the way through 127.0.0.1" in message


def test_a_lock_is_taken_again_after_its_connection_was_cut(lab, tmp_path):
    (tmp_path / "pause.py").write_text(
        "import time\nfrom provision import task\n@task\ndef pause():\n    time.sleep(15)\n"
    )
    path = tmp_path / "pause.yml"
    path.write_text("- {hosts: cp1, library: pause.py, tasks: [shell: touch /tmp/paused, pause, shell: 'true']}")
    with Relay(lab.address("cp1")) as relay, started("run", path, through(lab, relay).inventory) as first:
        wait_for_file(lab, "/tmp/paused")
        relay.cut()
        lab.sh("cp1", "sleep 3")
        other = playbook(tmp_path, "true")
        assert provision_json("run", other, lab.inventory, expect=1)["error"]["kind"] == "hosts-busy"
        assert first.wait(30) == 0


def test_ctrl_c_does_not_wait_for_a_login(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        inventory = tmp_path / "mute.yml"
        inventory.write_text(f"control_planes: {{cp1: {{address: 127.0.0.1, port: {mute.getsockname()[1]}}}}}")
        with started("prepare", inventory) as run, mute.accept()[0]:
            run.send_signal(signal.SIGINT)
            assert error_of(run, 5)[0] == 130


def test_a_reboot_is_named_and_blocks_nothing(lab, tmp_path):
    with started("run", playbook(tmp_path, "touch /tmp/asleep; sleep 600"), lab.inventory) as run:
        wait_for_file(lab, "/tmp/asleep")
        provision("exec", lab.inventory, "cp1", "--", "reboot")
        status, message = error_of(run, 200)
    assert status == 3
    assert 'it rebooted during "touch /tmp/asleep; sleep 600"' in message
    assert provision_json("run", playbook(tmp_path, "true"), lab.inventory)["changed"] == 1


def test_a_cut_in_kubeadm_init_is_named_and_the_next_up_builds_on_that_init(lab):
    authority = "cat /etc/kubernetes/pki/ca.crt"
    assert lab.json("prepare")["ok"]
    with Relay(lab.address("cp1")) as relay, started("up", through(lab, relay).inventory) as run:
        wait_for_file(lab, "/etc/kubernetes/manifests/etcd.yaml")
        relay.cut()
        status, message = error_of(run, 60)
    assert status == 3
    assert 'lost during "kubeadm init"' in message
    first = lab.sh("cp1", authority)
    assert proven(lab.json("up"))
    assert lab.sh("cp1", authority) == first


def test_after_a_reboot_in_kubeadm_init_the_next_up_ends_in_a_proven_cluster(lab):
    lab.json("reset", "--yes")
    with started("up", lab.inventory) as run:
        wait_for_file(lab, "/etc/kubernetes/manifests/etcd.yaml")
        provision("exec", lab.inventory, "cp1", "--", "reboot")
        status, message = error_of(run, 200)
    assert status == 3
    assert 'during "kubeadm init"' in message
    assert proven(lab.json("up"))


def test_ctrl_c_in_the_proof_leaves_no_probe_behind(lab):
    lab.json("up")
    lab.sh("cp1", "pkill -STOP -x coredns")  # So that the proof cannot end first.
    try:
        with started("verify", lab.inventory) as run:
            eventually(lambda: lab.get("pods --namespace kube-public")["items"])
            run.send_signal(signal.SIGINT)
            status, message = error_of(run, 30)
    finally:
        lab.sh("cp1", "pkill -CONT -x coredns")
    assert status == 130
    assert message.startswith("Interrupted during")
    assert lab.get("pods,services --namespace kube-public")["items"] == []


def test_a_cluster_is_rebuilt_and_proven_over_a_slow_link_that_loses_packets(lab):
    with Relay(lab.address("cp1"), delay=0.2, loss=0.05) as relay:
        assert proven(through(lab, relay).json("up", "--rebuild", "--yes"))
