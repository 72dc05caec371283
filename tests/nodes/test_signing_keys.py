"""Bare Debian 12 and 13 nodes, whose apts judge an expired key differently, and a repository with a troubled key."""

from contextlib import contextmanager

import pytest
from keys import expire, repository, sign_with_another_key
from running import changes, proven, sandbox
from systems import APT_INSTALL, assert_settled, assert_survives_a_reboot, build_by_hand, up_as_planned

INVENTORY = """\
cluster: {{name: test-keys, cni: bridge, kubernetes: "{}"}}
sandbox: {{debian: {{cp1: 12, w1: 13}}, binaries: true, upstream_urls: true, files: files}}
control_planes: [cp1]
workers: [w1]
"""
PACKAGE, RELEASE_FILE = "/usr/bin/kubelet", "/usr/local/bin/kubelet"
ANY_KEYRING = "cat /etc/apt/keyrings/* /etc/apt/trusted.gpg.d/*.asc | gpg --show-keys --with-colons"


@contextmanager
def bare_nodes(folder, minor="1.34"):
    (folder / "files").mkdir()
    with sandbox(folder, INVENTORY.format(minor)) as lab:
        yield lab, folder / "files"


def kubelets(lab):
    return lab.sh("all", "readlink /proc/$(pgrep -x kubelet)/exe").split()


def told(result):
    return [note for note in result["notes"] if "release files" in note]


def assert_apt_works(lab):
    lab.sh("all", "apt-get update --error-on=any")


@pytest.mark.long
def test_an_expired_key_sends_only_the_node_that_refuses_it_to_release_files(tmp_path):
    with bare_nodes(tmp_path) as (lab, files):
        expire(files, repository("1.34"))
        # kubeadm 1.34.3 would hand this worker the path of a file that only systemd-resolved makes.
        lab.sh("w1", "systemctl disable --now systemd-resolved; rm -r /run/systemd/resolve /etc/resolv.conf")
        lab.sh("w1", "echo nameserver 10.0.2.3 > /etc/resolv.conf")
        up = up_as_planned(lab)
        assert kubelets(lab) == [RELEASE_FILE, PACKAGE]
        assert told(up) == [
            "On Debian 12, apt refuses the repository's signature, so Kubernetes 1.34 comes from upstream's "
            "checksummed release files."
        ]
        assert_apt_works(lab)
        assert lab.json("plan")["changes"] == []


@pytest.mark.long
def test_an_extended_copy_under_a_newer_minor_keeps_the_packages(tmp_path):
    with bare_nodes(tmp_path) as (lab, files):
        expire(files, repository("1.34"), repository("1.37"), extended_in=repository("1.36"))
        up = up_as_planned(lab)
        assert (kubelets(lab), told(up)) == ([PACKAGE] * 2, [])
        assert_apt_works(lab)


@pytest.mark.long
def test_a_key_of_another_fingerprint_is_never_trusted(tmp_path):
    with bare_nodes(tmp_path) as (lab, files):
        fingerprint = sign_with_another_key(files, repository("1.34"))
        up = up_as_planned(lab)
        assert kubelets(lab) == [RELEASE_FILE] * 2
        assert len(told(up)) == 1 and "no signing key with a known fingerprint" in told(up)[0]
        assert fingerprint not in lab.sh("all", ANY_KEYRING)
        assert_apt_works(lab)


@pytest.mark.long
def test_another_key_is_refused_beside_the_known_one_too_until_the_inventory_lists_it(tmp_path):
    with bare_nodes(tmp_path) as (lab, files):
        expire(files, repository("1.34"), extended_in=repository("1.35"))
        fingerprint = sign_with_another_key(files, repository("1.34"))
        assert [note[:12] for note in sorted(told(lab.json("prepare")))] == ["On Debian 12", "On Debian 13"]
        assert fingerprint not in lab.sh("all", ANY_KEYRING)
        assert lab.sh("all", "command -v kubelet").split() == [RELEASE_FILE] * 2

        lab.json("sandbox down")
        own = lab.variant("own.yml", "workers: [w1]", f"mirrors: {{signing_keys: ['{fingerprint.lower()}']}}")
        own.inventory.write_text(own.inventory.read_text().replace(", w1: 13", ""))
        assert told(own.json("prepare")) == []
        assert own.sh("cp1", "command -v kubelet") == PACKAGE


@pytest.mark.long
@pytest.mark.parametrize(("extended_in", "kubelet"), [(repository("1.35"), PACKAGE), (None, RELEASE_FILE)])
def test_a_repository_that_the_user_listed_gets_the_same_care(tmp_path, extended_in, kubelet):
    listed = f"deb [signed-by=/etc/apt/keyrings/mine.gpg] https://pkgs.k8s.io/{repository('1.34')}/ /"
    with bare_nodes(tmp_path) as (lab, files):
        lab.put("cp1", "/root/old.asc", expire(files, repository("1.34"), extended_in=extended_in).encode())
        lab.sh("cp1", f"{APT_INSTALL} gpg; gpg --dearmor < /root/old.asc > /etc/apt/keyrings/mine.gpg")
        lab.sh("cp1", f"echo '{listed}' > /etc/apt/sources.list.d/mine.list")
        lab.json("prepare")
        assert lab.sh("cp1", "command -v kubelet") == kubelet
        assert lab.sh("cp1", "cat /etc/apt/sources.list.d/*") == listed
        if extended_in:
            assert_apt_works(lab)
            lab.sh("cp1", "gpg --dearmor < /root/old.asc | cmp - /var/lib/provision/backups/etc/apt/keyrings/mine.gpg")


@pytest.mark.long
def test_the_printed_commands_stop_at_a_refused_key_and_name_the_way_on(tmp_path):
    with bare_nodes(tmp_path) as (lab, files):
        expire(files, repository("1.34"))
        lab.json("sandbox up")
        with pytest.raises(AssertionError, match=r"(?s)`provision prepare` knows another way.*not signed"):
            build_by_hand(lab)
        lab.json("prepare")
        build_by_hand(lab)
        assert kubelets(lab) == [RELEASE_FILE, PACKAGE]


@pytest.mark.long
def test_a_cluster_from_release_files_is_upgraded_saved_restored_and_diagnosed(tmp_path):
    """cp1 has release files from the start. w1 has packages, until the next minor's key turns out to be another."""
    with bare_nodes(tmp_path) as (newer, files):
        lab = newer.variant("older.yml", '"1.34"', '"1.33"')
        lab.json("sandbox up")  # For the older version's repository.
        expire(files, repository("1.33"))
        sign_with_another_key(files, repository("1.34"))
        assert proven(lab.json("up"))
        assert kubelets(lab) == [RELEASE_FILE, PACKAGE]
        lab.deploy("web")
        lab.sh("w1", "dpkg --purge gpg")  # As on a node that somebody else prepared.

        assert proven(newer.json("upgrade", "--yes"))
        assert kubelets(newer) == [RELEASE_FILE] * 2
        assert {node["status"]["nodeInfo"]["kubeletVersion"][:5] for node in newer.get("nodes")["items"]} == {"v1.34"}
        assert_settled(newer)

        newer.json("save", "lesson")
        newer.sh("cp1", "kubectl delete deployment web")
        assert proven(newer.json("restore", "lesson", "--yes"))
        assert newer.get("deployment web")["spec"]["replicas"] == 1

        for code in ("kubelet-flag-removed", "control-plane-certs-expired"):
            newer.json("break", code, "--host", "cp1", "--yes")
            assert [finding["code"] for finding in newer.json("doctor", expect=1)["findings"]] == [code]
            assert proven(newer.json("doctor", "--fix", "--yes"))
        assert_survives_a_reboot(newer)

        rebuilt = lab.json("up", "--rebuild", "--yes")
        assert proven(rebuilt) and rebuilt["cluster"]["kubernetes"].startswith("1.33")
        assert not [summary for _, _, summary in changes(rebuilt) if "signing key" in summary]
