"""Nodes that have lost apt and dpkg: one gets upstream's release files, and one has real dnf."""

import hashlib
import subprocess
from pathlib import Path

import pytest
from running import hand_built, sandbox
from systems import (
    APT_INSTALL,
    REMOVE_APT,
    assert_settled,
    assert_survives_a_reboot,
    build_by_hand,
    copy_out,
    up_as_planned,
)

from provision.machines.computer import architecture, write_tree
from provision.machines.mirror.repositories import DEBIAN
from provision.model import upstream
from provision.model.version import Version

pytestmark = pytest.mark.long

NAME = "test-systems"
INVENTORY = f"""\
cluster: {{name: {NAME}, cni: bridge, kubernetes: "1.34"}}
sandbox: {{binaries: true, files: files, upstream_urls: true, packages: [dnf, rpm, createrepo-c, gpg, gpg-agent]}}
control_planes: [cp1]
"""
ALT = 'NAME="ALT Server"\nVERSION_ID=11.0\nID=altlinux\n'
ROCKY = 'NAME="Rocky Linux"\nVERSION_ID=9.6\nID=rocky\nID_LIKE="rhel centos fedora"\n'
BASEOS = "[baseos]\nbaseurl=http://mirror.sandbox.test/baseos\ngpgcheck=1\ngpgkey=http://mirror.sandbox.test/linux/centos/gpg\n"
# The two steps of an upgrade that depend on the distribution.
STEPS = """\
from dataclasses import replace
from provision import task
from provision.model.version import Version
from provision.tasks.node.packages import fetch_programs, replace_programs

@task
def fetch(host, cluster):
    yield from fetch_programs(host, replace(cluster, kubernetes=Version(1, 34)), "kubeadm", "kubelet")

@task
def swap(host, cluster):
    yield from replace_programs(host, replace(cluster, kubernetes=Version(1, 34)), "kubeadm")
"""


@pytest.fixture
def lab(tmp_path):
    (tmp_path / "files").mkdir()
    with sandbox(tmp_path, INVENTORY) as machines:
        yield machines


def requests():
    return Path(f"/var/lib/provision-sandbox/{NAME}/mirror/access.log").read_text()


def become_alt(lab):
    lab.sh("cp1", f"{APT_INSTALL} curl ca-certificates iptables; {REMOVE_APT}")
    lab.put("cp1", "/etc/os-release", ALT.encode())
    lab.put("cp1", "/usr/bin/apt-get", b"#!/bin/sh\ntouch /run/apt-get-was-run\nexit 100\n")  # ALT's is not Debian's.


def publish(files, release, folder, names, prefix=""):
    archive = files / release.path
    archive.parent.mkdir(parents=True)
    subprocess.run(
        ["tar", "-I", "gzip -1", "-chf", archive, f"--transform=s|^|{prefix}|", *names], cwd=folder, check=True
    )
    write_tree(files, {release.checksums: hashlib.sha256(archive.read_bytes()).hexdigest()})


def assert_programs_can_be_replaced(lab):
    """From 1.34 down to 1.33 by a rebuild, then the new programs arrive as in an upgrade."""
    older = lab.variant("older.yml", '"1.34"', '"1.33"')
    up_as_planned(older, "--rebuild", "--yes")
    versions = "kubeadm version -o short | cut -c -5; kubelet --version | cut -c 12-16"
    (lab.inventory.parent / "steps.py").write_text(STEPS)
    for step, expected in (("fetch", ["v1.33", "v1.33"]), ("swap", ["v1.34", "v1.33"])):
        playbook = lab.inventory.with_name("steps.yml")
        playbook.write_text(f"- {{name: step, hosts: nodes, library: steps.py, tasks: [{step}]}}\n")
        older.json(f"run {playbook}")
        assert lab.sh("cp1", versions).split() == expected


def test_release_files_give_a_proven_cluster_and_a_wrong_checksum_installs_nothing(lab, tmp_path):
    become_alt(lab)
    lab.sh("cp1", "mv /usr/sbin/iptables /root/")
    assert "it lacks iptables" in lab.json("up", expect=2)["error"]["message"]
    lab.sh("cp1", "test ! -e /etc/modules-load.d/provision.conf; mv /root/iptables /usr/sbin/")

    checksum = f"release/v1.34.3/bin/linux/{architecture()}/kubectl.sha256"
    write_tree(tmp_path / "files", {checksum: "0" * 64})
    assert "kubectl does not have the SHA-256" in lab.json("up", expect=1)["error"]["message"]
    assert "kube" not in lab.sh("cp1", "ls /usr/local/bin")
    (tmp_path / "files" / checksum).unlink()
    lab.json("sandbox up")

    up_as_planned(lab)
    assert_settled(lab)
    assert "307 https://dl.k8s.io/release/stable-1.34.txt" in requests()
    assert "307 https://github.com/containerd/containerd/releases/download/" in requests()
    assert_programs_can_be_replaced(lab)
    lab.sh("cp1", "test ! -e /run/apt-get-was-run")


def test_the_pinned_containerd_and_crictl_carry_a_cluster_through_a_reboot(lab, tmp_path):
    """The sandbox's own release files hold Debian's containerd 1.7, and no crictl."""
    built, files = hand_built("containerd-2.3"), tmp_path / "files"
    publish(files, upstream.containerd(architecture()), built, ["containerd", "containerd-shim-runc-v2", "ctr"], "bin/")
    publish(files, upstream.crictl(Version(1, 34), architecture()), built, ["crictl"])
    lab.json("sandbox up")
    become_alt(lab)
    up_as_planned(lab)
    assert "RuntimeVersion:  v2.3." in lab.sh("cp1", "crictl version")
    assert_settled(lab)
    assert_survives_a_reboot(lab)


def test_the_printed_commands_install_release_files(lab):
    become_alt(lab)
    build_by_hand(lab)


def test_another_distribution_keeps_the_kubernetes_that_it_has(lab):
    lab.json("prepare")
    become_alt(lab)
    up = up_as_planned(lab)
    assert not [change for change in up["changes"] if change["task"] in ("install_runtime", "install_kubernetes")]
    assert "dl.k8s.io" not in requests()


def become_rocky(lab, tmp_path):
    """Returns the fingerprint of the key that signs its repositories."""
    lab.variant("older.yml", '"1.34"', '"1.33"').json("sandbox up")
    tools = "curl ca-certificates iptables nftables ipset ethtool libnetfilter-conntrack3"
    lab.sh("cp1", f"{APT_INSTALL} {tools} dnf rpm createrepo-c gpg gpg-agent")
    lab.sh("cp1", f"MINORS='1.33 1.34'\n{Path(__file__).with_name('rpms.sh').read_text()}\n{REMOVE_APT}")
    copy_out(NAME, "cp1", "/var/www", tmp_path / "files")
    for path, text in {
        "/etc/os-release": ROCKY,
        "/etc/dnf/vars/releasever": "9\n",
        "/etc/yum.repos.d/baseos.repo": BASEOS,
        "/etc/selinux/config": "SELINUX=enforcing\nSELINUXTYPE=targeted\n",
    }.items():
        lab.put("cp1", path, text.encode())

    lab.json("sandbox up")
    return lab.sh("cp1", "gpg --list-keys --with-colons | grep -m 1 ^fpr | cut -d : -f 10")


def test_dnf_installs_from_signed_repositories(lab, tmp_path):
    fingerprint = become_rocky(lab, tmp_path)
    lab.inventory.write_text(f"{lab.inventory.read_text()}mirrors: {{signing_keys: ['{fingerprint}']}}\n")
    up_as_planned(lab)
    assert_settled(lab)
    installed = set(lab.sh("cp1", "rpm -qa --qf '%{NAME} '").split())
    assert installed >= {"conntrack-tools", "containerd.io", "kubeadm", "kubectl", "kubelet", "kubernetes-cni"}
    assert "307 https://pkgs.k8s.io/core:/stable:/v1.34/rpm/repodata/repomd.xml" in requests()
    assert lab.sh("cp1", "cat /etc/selinux/config").split() == ["SELINUX=permissive", "SELINUXTYPE=targeted"]
    assert_programs_can_be_replaced(lab)
    lab.sh("cp1", "dnf upgrade --assumeyes")
    assert "v1.33" in lab.sh("cp1", "kubelet --version")  # The exclude line holds it.


def test_a_playbook_installs_and_removes_an_rpm(lab, tmp_path):
    become_rocky(lab, tmp_path)
    for task, is_there in (("package: conntrack-tools", True), ("yum: name=conntrack-tools state=absent", False)):
        tasks = f"[{task}, assert: {{that: ansible_os_family == 'RedHat'}}]"
        (tmp_path / "play.yml").write_text(f"- {{hosts: cp1, tasks: {tasks}}}")
        runs = [lab.json(f"run {tmp_path / 'play.yml'}", *flags) for flags in (["--check"], [], [])]
        assert [result["changed"] for result in runs] == [1, 1, 0]
        assert lab.attempt("cp1", "rpm -q conntrack-tools").ok == is_there


def test_dnf_turns_to_release_files_for_an_unknown_key_and_for_a_refused_signature(lab, tmp_path):
    """Docker's repository has only a key that is not known. Kubernetes' has a known one, which did not sign it."""
    fingerprint = become_rocky(lab, tmp_path)
    known = (DEBIAN / "Release.key").read_text()
    write_tree(tmp_path / "files", {"core:/stable:/v1.34/rpm/repodata/repomd.xml.key": known})
    # The system's own packages have that key too, so they come first.
    lab.sh("cp1", "dnf install -y conntrack-tools bash-completion; rpm --erase --allmatches gpg-pubkey")
    notes = [note.partition(" comes from ")[0] for note in up_as_planned(lab)["notes"] if "release files" in note]
    assert notes == [
        "The repository has no signing key with a known fingerprint (see `mirrors.signing_keys`), so containerd",
        "On Rocky Linux 9.6, dnf refuses the repository's signature, so Kubernetes 1.34",
    ]
    installed = lab.sh("cp1", "rpm -qa")
    assert not [word for word in ("kube", "containerd", fingerprint[-8:].lower()) if word in installed]
    assert lab.sh("cp1", "ls /etc/yum.repos.d") == "baseos.repo"
    assert_settled(lab)
