"""Nodes get their downloads through this computer's cache. Most of that needs no cluster."""

import os
import random
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from charts import publish
from interrupting import Relay, started
from registry import docker_archive, published_image, server, sha256
from running import eventually, hand_built, proven, provision, sandbox
from systems import REMOVE_APT, up_as_planned
from test_containerd_2 import UNIT
from test_distributions import ALT
from test_runtimes import WITHIN_LIMITS, crio_files, docker_files, with_own_cri_dockerd  # noqa: F401

from provision.cache.bundle import Bundle
from provision.cache.store import Store
from provision.machines.computer import architecture, run

pytestmark = pytest.mark.long

NAME = "test-cache"
INVENTORY = f"""\
cluster: {{name: {NAME}, cni: bridge}}
sandbox: {{files: files}}
cache: true
images: [quay.io/course/app:1]
control_planes: [cp1]
"""
APP = published_image("course/app", "1")
LOG = Path(f"/var/lib/provision-sandbox/{NAME}/mirror/access.log")
PEAK_MEMORY = """\
import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "provision", *sys.argv[1:]], check=True, stdout=sys.stderr)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)
"""


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    publish(tmp_path / "files", APP)


def downloads(machines, command="prepare", *arguments):
    """The URL and the bytes of each request that the command led to, as the mirror counts them."""
    before = len(LOG.read_text().splitlines())
    machines.json(command, *arguments)
    assert not [change for change in machines.json("plan")["changes"] if change["task"].startswith("pull")]
    return [(url, int(size)) for _, url, size in map(str.split, LOG.read_text().splitlines()[before:])]


def payload(requests):
    return [url for url, size in requests if size and re.search(r"\.deb$|/blobs/|/manifests/sha|/Packages", url)]


def afresh(lab):
    lab.json("sandbox down", "all")
    lab.json("sandbox up")


def test_three_nodes_download_what_one_does_and_a_second_lab_nothing(tmp_path):
    with sandbox(tmp_path, f"{INVENTORY}workers: [w1, w2]\n") as three:
        one = three.variant("one.yml", "workers: [w1, w2]", "")
        for_one = sum(size for _, size in downloads(one))
        afresh(one)
        provision("cache", "prune", "--all")
        requests = downloads(three)
        assert 100e6 < for_one <= sum(size for _, size in requests) <= 1.1 * for_one
        assert len(payload(requests)) == len(set(payload(requests)))
        afresh(one)
        assert payload(downloads(one)) == []
        index = f"sha256:{sha256(APP['v2/course/app/manifests/1'])}"
        assert three.sh("all", "ctr -n k8s.io images ls | grep course").count(index) == 3
        three.sh("w1", "apt-get update --error-on=any; apt-get install --yes --reinstall kubernetes-cni")


def test_the_next_run_finishes_after_a_kill_in_a_download_or_a_load_and_uses_nothing_corrupted(tmp_path):
    def kill_when(is_time):
        with started("prepare", lab.inventory) as process:
            eventually(is_time, 300)
            process.send_signal(signal.SIGKILL)
            assert process.wait() == -signal.SIGKILL

    def is_loading():
        return lab.attempt("cp1", "until pgrep -f 'images [i]mport'; do sleep 0.05; done").ok

    def largest(pattern):
        return max((file for file in Store().folder.glob(pattern)), key=lambda file: file.stat().st_size, default=None)

    with sandbox(tmp_path, INVENTORY) as lab:
        shape = ("tc", "-n", f"provision-{NAME}", "qdisc")
        run(*shape, "add", "dev", "lab", "root", "tbf", "rate", "50mbit", "burst", "64kb", "latency", "200ms")
        kill_when(lambda: (part := largest("*.part")) and part.stat().st_size > 5e6)
        run(*shape, "delete", "dev", "lab", "root")
        kill_when(is_loading)
        assert re.search(r"(?m)^206 ", LOG.read_text())
        assert "pull_images" in {change["task"] for change in lab.json("plan")["changes"]}
        kept = [name.with_suffix("") for name in Store().folder.glob("*.name") if "kubelet" in name.read_text()]
        downloads(lab)
        afresh(lab)
        kept[0].write_bytes(bytes(kept[0].stat().st_size))
        assert [url.rpartition("/")[2][:8] for url in payload(downloads(lab))] == ["kubelet_"]


def test_nodes_download_for_themselves_where_this_computer_is_cut_off_or_far_away(tmp_path):
    with sandbox(tmp_path, f"{INVENTORY}workers: [w1]\n".replace("images: [quay.io/course/app:1]\n", "")) as lab:
        run("ip", "-n", f"provision-{NAME}", "address", "flush", "dev", "lab")
        run("ip", "-n", f"provision-{NAME}", "link", "set", "lab", "arp", "off")
        notes = lab.variant("cut-off.yml", "workers: [w1]", "").json("prepare")["notes"]
        assert "This computer cannot reach mirror.sandbox.test, so the hosts download from it themselves." in notes
        with Relay(lab.address("w1"), delay=0.015) as line:
            far = lab.variant("w1.yml", "[cp1]\nworkers: [w1]", "[w1]").as_own_machines("far.yml", port=line.port)
            far = far.variant("far.yml", lab.address("w1"), "127.0.0.1").variant("far.yml", "cache: false", "")
            notes = far.json("prepare")["notes"]
        assert "w1 is far from this computer or slow to reach, so it downloads for itself." in notes
        assert Store().kept() == []
        assert lab.sh("all", "ctr -n k8s.io images check -q | grep -c kube-proxy").split() == ["1", "1"]


def test_release_files_come_through_the_cache_and_from_a_bundle(tmp_path):
    def without_apt():
        lab.sh(
            "cp1", "apt-get update -qq; apt-get install -qqy --no-install-recommends curl iptables conntrack ethtool"
        )
        lab.sh("cp1", f"{REMOVE_APT}; rm /etc/os-release; printf '{ALT}' > /etc/os-release")

    with sandbox(tmp_path, INVENTORY.replace("files: files", "files: files, binaries: true")) as lab:
        without_apt()
        programs = [url for url, size in downloads(lab, "bundle", tmp_path / "lab.bundle") if size > 1e6]
        assert len(programs) == len(set(programs))
        assert any(kept.name.endswith("/kubelet") for kept in Store().kept())
        afresh(lab)
        without_apt()
        asked = downloads(lab, "prepare", "--bundle", tmp_path / "lab.bundle")
        assert [url for url, _ in asked if "crictl" not in url] == []  # This mirror lacks it, so the bundle does.


def test_a_bundle_of_three_gigabytes_takes_little_memory(tmp_path):
    def peak_megabytes(command, *arguments):
        done = provision(command, lab.inventory, *arguments, program=(sys.executable, "-c", PEAK_MEMORY))
        assert done.returncode == 0, done.stderr
        return int(done.stdout)

    noise = random.Random(1).randbytes(250_000_000)
    names = [f"quay.io/course/big:{number}" for number in range(3)]
    for number in range(3):
        publish(tmp_path / "files", published_image("course/big", number, [architecture()], noise[number:] * 4))
    with sandbox(tmp_path, INVENTORY.replace("quay.io/course/app:1", ", ".join(names))) as lab:
        assert peak_megabytes("bundle", tmp_path / "lab.bundle") < 200
        assert (tmp_path / "lab.bundle").stat().st_size > 3e9
        afresh(lab)
        assert peak_megabytes("prepare", "--bundle", tmp_path / "lab.bundle") < 200
        assert lab.sh("cp1", "ctr -n k8s.io images check -q | grep course").split() == names


def assert_cached_and_loaded(lab, tmp_path, listing):
    requests = downloads(lab)
    assert len(payload(requests)) == len(set(payload(requests)))
    assert {"quay.io/course/app:1", "registry.k8s.io/kube-proxy:v1.34.3"} <= {kept.name for kept in Store().kept()}
    (tmp_path / "mine.tar").write_bytes(docker_archive(["example.test/mine:1"], architecture()))
    lab.json("image load", tmp_path / "mine.tar")
    for host in ("cp1", "w1"):
        assert "example.test/mine:1" in lab.sh(host, listing)


def test_containerd_1_6_and_2_take_images(tmp_path):
    programs = hand_built("containerd-2.2")
    with sandbox(
        tmp_path, f"{INVENTORY}workers: [w1]\n".replace("files: files", "files: files, debian: {w1: 12}")
    ) as lab:
        for program in programs.iterdir():
            lab.put("cp1", f"/usr/local/bin/{program.name}", program.read_bytes())
        lab.put("cp1", "/etc/systemd/system/containerd.service", UNIT)
        assert_cached_and_loaded(lab, tmp_path, "ctr -n k8s.io images check -q")
        assert "example.test/mine" in lab.sh("cp1", "crictl images")


def test_docker_takes_images(tmp_path, docker_files):  # noqa: F811
    subprocess.run(["cp", "-r", f"{docker_files}{os.sep}.", tmp_path / "files"], check=True)
    text = INVENTORY.replace("bridge", "bridge, runtime: docker") + "workers: [w1]\n"
    text = text.replace("files: files", "files: files, packages: [docker.io, docker-cli]")
    with sandbox(tmp_path, with_own_cri_dockerd(text, docker_files)) as lab:
        assert_cached_and_loaded(lab, tmp_path, "docker images --format {{.Repository}}:{{.Tag}}")


def test_crio_takes_images(tmp_path, crio_files):  # noqa: F811
    subprocess.run(["cp", "-r", f"{crio_files}{os.sep}.", tmp_path / "files"], check=True)
    text = INVENTORY.replace("bridge", "bridge, runtime: cri-o") + "workers: [w1]\n"
    with sandbox(tmp_path, text.replace("files: files", "files: files, packages: [conmon, skopeo]")) as lab:
        for host in ("cp1", "w1"):
            lab.put(host, "/root/crictl", (hand_built("cri-o") / "crictl").read_bytes())
        assert_cached_and_loaded(lab, tmp_path, "/root/crictl images --output json")


def test_a_bundle_takes_what_only_apt_can_fetch_warns_of_pods_that_need_a_network_and_holds_no_secret(tmp_path):
    pod = "{{apiVersion: v1, kind: Pod, metadata: {{name: a}}, spec: {{containers: [{{name: a, image: {}}}]}}}}\n---\n"
    secret = b"{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {a: b}}"
    publish(tmp_path / "files", published_image("course/app", "latest"))
    (tmp_path / "pods.yml").write_text(pod.format("quay.io/course/app") + pod.format("quay.io/absent:1"))
    text = INVENTORY.replace("images: [quay.io/course/app:1]", "manifests: [pods.yml]")
    with sandbox(tmp_path, text) as lab, server() as course:
        course.files["keys.yml"] = secret
        lab.sh("cp1", "echo http://mirror.sandbox.test/debian > /etc/apt/mirrors.list")
        lab.sh(
            "cp1",
            "sed -i 's|http://mirror.sandbox.test/debian/*|mirror+file:/etc/apt/mirrors.list|' /etc/apt/sources.list",
        )
        notes = "\n".join(lab.json("bundle", tmp_path / "lab.bundle")["notes"])
        assert "A pod asks the registry for quay.io/course/app:latest" in notes
        assert "The bundle lacks quay.io/absent:1" in notes
        assert "containerd" in {
            package.name for package in next(iter(Bundle.at(tmp_path / "lab.bundle").index.systems.values()))
        }
        private = lab.variant("private.yml", "pods.yml", f'"http://me:s3cret@{course.address}/keys.yml"')
        refused = private.json("bundle", tmp_path / "private.bundle", expect=2)
        assert "has the Secret keys" in refused["error"]["message"]
        assert not (tmp_path / "private.bundle").exists()


def test_a_cluster_is_built_upgraded_and_restored_through_the_cache(tmp_path):
    with sandbox(tmp_path, INVENTORY.replace("bridge", 'bridge, kubernetes: "1.33"')) as lab:
        up_as_planned(lab)
        upgraded = lab.json("upgrade", "--kubernetes", "1.34")
        assert proven(upgraded)
        assert {"kubelet_1.34.3", "registry.k8s.io/kube-apiserver:v1.34.3"} <= {
            kept.name.partition("-1.1")[0] for kept in Store().kept()
        }
        assert proven(lab.json("restore", upgraded["save"], "--yes"))
