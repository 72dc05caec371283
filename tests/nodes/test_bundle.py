"""A bundle is made on one node. Bare nodes become a cluster from it, with the mirror stopped and an empty cache."""

import json
import os
import zipfile
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from charts import publish
from registry import docker_archive, published_image
from running import proven, provision, sandbox

from provision import Lab
from provision.machines.computer import architecture
from provision.model.upstream import PROBE_IMAGE

pytestmark = pytest.mark.long

INVENTORY = """\
cluster: {name: test-bundle, cni: bridge}
sandbox: {files: files}
mirrors: {registries: {quay.io: "http://teacher:s3cret@mirror.sandbox.test"}}
images: [quay.io/course/app:1]
control_planes: [cp1]
workers: [w1]
"""


@contextmanager
def offline_with_a_bundle(folder, text):
    """The bundle is made with the control plane alone. Then all nodes are bare again."""
    publish(folder / "files", published_image("course/app", "1"))
    file, student = folder / "lab.bundle", {"XDG_CACHE_HOME": str(folder / "empty")}
    with sandbox(folder, text) as lab:
        lab.variant("teacher.yml", "workers: [w1]", "cache: true").json("bundle", file)
        lab.json("sandbox down", "cp1")
        lab.json("sandbox up")
        own = lab.as_own_machines("own.yml")
        yield SimpleNamespace(lab=lab, own=own, file=file, student=student)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    with offline_with_a_bundle(tmp_path_factory.mktemp("bundle"), INVENTORY) as made:
        yield made


@pytest.fixture(scope="module")
def built(made):
    alone = made.own.variant("alone.yml", f"workers:\n  w1: {made.lab.address('w1')}", "bundle: lab.bundle")
    with made.lab.without_mirror():
        return [alone.json("up", env=made.student), made.own.json("up", "--bundle", made.file, env=made.student)]


def refusal(made, *arguments, machines=None):
    result = (machines or made.own).json("up", *arguments, expect=2, env=made.student)
    assert result["changes"] == []
    return result["error"]["message"]


def test_a_bundle_that_does_not_fit_is_refused_before_any_change(made, tmp_path):
    message = refusal(made, "--bundle", made.file, "--kubernetes", "1.33")
    assert "has Kubernetes 1.34.3, and this lab needs 1.33" in message
    more = made.own.variant("more.yml", "- quay.io/course/app:1", "- nginx:1.29")
    assert "lacks the image docker.io/library/nginx:1.29" in refusal(made, "--bundle", made.file, machines=more)
    docker = made.own.variant("docker.yml", "teacher:s3cret@", "")
    assert "lacks the package docker.io" in refusal(made, "--bundle", made.file, "--runtime", "docker", machines=docker)
    made.lab.sh("w1", "sed -i.old 's/^VERSION_ID=.*/VERSION_ID=14/' /usr/lib/os-release")
    try:
        assert f"is for Debian 13 on {architecture()}, and w1 runs Debian 14" in refusal(made, "--bundle", made.file)
    finally:
        made.lab.sh("w1", "mv /usr/lib/os-release.old /usr/lib/os-release")


def test_one_wrong_byte_is_found_before_any_change(made):
    with zipfile.ZipFile(made.file) as archive:
        names = json.loads(archive.read("bundle.json"))["blobs"]
        (kubelet,) = (archive.getinfo(f"blobs/{digest}") for digest, name in names.items() if "kubelet" in name)
    with made.file.open("r+b") as file:
        place = kubelet.header_offset + 1000
        right = os.pread(file.fileno(), 1, place)
        os.pwrite(file.fileno(), bytes([right[0] ^ 1]), place)
        try:
            assert "is damaged. It lacks a whole kubelet_1.34.3" in refusal(made, "--bundle", made.file)
        finally:
            os.pwrite(file.fileno(), right, place)


def test_it_holds_no_password(made):
    assert provision(made.file, program=("grep", "-c", "-e", "s3cret", "-e", "dGVhY2hlcjpzM2NyZXQ")).stdout == "0\n"


def test_it_builds_a_cluster_and_adds_a_node(made, built):
    assert [(proven(result), len(result["cluster"]["nodes"])) for result in built] == [(True, 1), (True, 2)]
    assert made.lab.sh("all", "ctr -n k8s.io images check -q | grep course").split() == ["quay.io/course/app:1"] * 2
    assert made.own.json("plan", "--bundle", made.file)["changes"] == []


def test_the_nodes_are_stock_once_they_have_a_network(made, built):
    made.lab.sh("w1", "apt-get update --error-on=any; apt-get install --yes --reinstall kubernetes-cni")
    assert "mirror.sandbox.test/core:/stable:/v1.34/deb" in made.lab.sh("w1", "apt-cache policy kubelet")
    assert made.lab.sh("w1", "apt-mark showhold").split() == ["kubeadm", "kubectl", "kubelet"]


def test_a_loaded_image_runs_on_a_node_that_never_had_it(made, built, tmp_path):
    lab, mine = made.lab, "docker.io/library/mine:1"
    with (tmp_path / "mine.tar").open("wb") as file:
        export = f"ctr -n k8s.io images tag {PROBE_IMAGE} {mine} >&2; ctr -n k8s.io images export - {mine}"
        assert Lab.load(lab.inventory).stream("cp1", export, stdout=file.write, stderr=print) == 0
    (tmp_path / "other.tar").write_bytes(docker_archive(["other:latest"], architecture()))
    loaded = lab.json("image load", tmp_path / "mine.tar", tmp_path / "other.tar", "--hosts", "workers")
    assert [(change["host"], change["summary"]) for change in loaded["changes"]] == [
        ("w1", f"load {mine}"),
        ("w1", "load docker.io/library/other:latest"),
    ]
    assert ["imagePullPolicy" in note for note in loaded["notes"]] == [True]
    on_w1 = """--overrides '{"spec": {"nodeName": "w1"}}'"""
    lab.sh("cp1", f"kubectl run mine --image mine:1 --image-pull-policy Never {on_w1} -- sleep 600")
    lab.sh("cp1", "kubectl wait pod/mine --for condition=Ready --timeout 60s")
