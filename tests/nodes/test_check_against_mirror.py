"""The program behind `make check-upstream`, in the sandbox's network, where the mirror answers for upstream."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from datetime import timedelta

import pytest
from check_upstream.boxes import BOX_SOURCES
from recorded import ROOT
from running import sandbox
from upstream_copy import CALICO_IMAGE, DEFAULT, Key, UpstreamCopy

from provision.addons import ADDONS, metrics_server
from provision.addons.metallb import METALLB
from provision.addons.metrics_server import METRICS_SERVER
from provision.cni.networks import NETWORKS
from provision.cni.networks.calico import CALICO
from provision.machines.computer import STATE
from provision.machines.sandbox.switch import MIRROR_ADDRESS
from provision.model import upstream
from provision.model.version import Version

NAME = "test-check"
INVENTORY = f"""\
cluster: {{name: {NAME}, cni: bridge}}
sandbox: {{upstream_urls: true, binaries: true, files: files}}
control_planes: [cp1]
"""
FIRST_END = min(upstream.END_OF_LIFE[DEFAULT], *(source.end_of_support for source in BOX_SOURCES.values()))
EARLY = FIRST_END - timedelta(days=32)
SOON, LATER = EARLY + timedelta(days=31), EARLY + timedelta(days=700)


@dataclass
class Run:
    status: int
    passed: list[str]
    failed: list[str]


def check(folder, day, resolver=MIRROR_ADDRESS):
    """The namespace has no route out, and the resolver's file is replaced in a mount namespace of its own."""
    (folder / "resolv.conf").write_text(f"nameserver {resolver}\n")
    enter = ["nsenter", f"--net=/run/netns/provision-{NAME}", "unshare", "--mount", "sh", "-ec"]
    script = 'mount --bind resolv.conf /etc/resolv.conf; exec "$@"'
    env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    env["SSL_CERT_FILE"] = env["REQUESTS_CA_BUNDLE"] = str(STATE / NAME / "mirror/ca.crt")
    env["PYTHONPATH"] = os.pathsep.join([str(folder), str(ROOT / "scripts"), *sys.path])
    command = [*enter, script, "sh", sys.executable, "-m", "check_upstream", f"--on={day}"]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=600)
    assert done.stderr == ""
    passed, failed = (re.findall(rf"(?m)^{word} +(.*)", done.stdout) for word in ("ok", "FAIL"))
    assert done.stdout.splitlines()[len(passed) + len(failed) :] == ["", f"{len(passed)} passed, {len(failed)} failed"]
    return Run(done.returncode, passed, failed)


def spoil(copy, folder, key, older_key):
    """Returns, for each failure that should follow, a pattern of its line."""
    box, other_box, *_ = BOX_SOURCES.values()
    stranger = Key.made(folder / "stranger", LATER)
    copy.put(METALLB.releases[0].manifests[0].url, "changed")
    copy.file(CALICO.releases[-1].manifests[0].url).unlink()
    copy.put(upstream.cri_dockerd("arm64").path, "changed")
    copy.file(upstream.crictl(DEFAULT, "arm64").path).unlink()
    copy.put(upstream.containerd("amd64").checksums, "<html>Not here</html>")
    copy.file(upstream.latest_crio(DEFAULT)).unlink()
    copy.file(upstream.crio_repository(DEFAULT, "rpm").index).unlink()
    copy.put(upstream.crio_repository(DEFAULT, "deb").key_copies[0], older_key)
    copy.put(upstream.kubernetes_repository(DEFAULT, "rpm").key_copies[0], stranger.public)
    copy.file(upstream.docker_repository("rhel").key_copies[0]).unlink()
    key.revoke()
    copy.put(upstream.docker_repository("fedora").key_copies[0], key.public)
    copy.put_image(CALICO_IMAGE, ["amd64", "s390x"])
    copy.file(copy.image(upstream.PROBE_IMAGE)).unlink()  # That leaves the one in the real registry.
    copy.file(copy.image(f"{metrics_server.IMAGE}:v{METRICS_SERVER.releases[-1].version}")).unlink()
    copy.file(box.url).unlink()
    sums = copy.file(other_box.sums_url)
    sums.write_text(sums.read_text().replace(copy.file(other_box.url).name, "renamed.img"))
    copy.put_schedule(upstream.END_OF_LIFE | {Version(1, 99): LATER})
    return [
        r"manifest \S+metallb-native.yaml: its SHA-256 is \w{64}, and should be \w{64}",
        r"manifest \S+calico.yaml: it answers 404 Not Found",
        r"release file \S+cri-dockerd\S+arm64.tgz: its SHA-256 is .*",
        r"release file \S+crictl\S+arm64.tar.gz: \S+ answers 404 .*",
        r"release file \S+containerd\S+amd64.tar.gz: \S+ has no checksum for .*",
        r"newest release of CRI-O .* answers 404 .*",
        r"repository \S+cri-o\S+repomd.xml: \S+ answers 404 .*",
        rf"signing key of CRI-O, deb: ends on {SOON}, within a month",
        rf"signing key of Kubernetes, rpm: {stranger.fingerprint} is served, and the table knows only \w{{40}}",
        r"signing key of Docker, rhel: \w{40} is not served .*",
        r"signing key of Docker, fedora: \w{40} is revoked",
        rf"image {CALICO_IMAGE}: it is not built for arm64",
        rf"image {upstream.PROBE_IMAGE}: it is built for one architecture only",
        rf"image {metrics_server.IMAGE}:\S+: the registry answers 404 .*",
        rf"box {box.url}: \S+ answers 404 .*",
        rf"box {other_box.url}: \S+ has no checksum for .*",
        rf"release schedule: the table lacks 1.99, which ends on {LATER}",
    ]


@dataclass
class Runs:
    sound: Run
    spoiled: Run
    expected_failures: list[str]
    cut_off: Run


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("check")
    copy = UpstreamCopy(folder / "files")
    copy.files.mkdir()
    key = Key.made(folder / "key", SOON)
    older_key = key.public
    key.extend(LATER)
    with sandbox(folder, INVENTORY) as lab:
        copy.put_schedule(upstream.END_OF_LIFE)
        copy.put_repositories(key)
        # Only the newer minors publish the extended copy.
        copy.put(upstream.kubernetes_repository(DEFAULT, "deb").key_copies[0], older_key)
        copy.put_releases()
        copy.put_manifests()
        copy.put_images()
        copy.write_provision(folder)
        lab.json("sandbox up")
        sound = check(folder, EARLY)
        expected_failures = spoil(copy, folder, key, older_key)
        lab.json("sandbox up")
        spoiled = check(folder, EARLY)
        last_day = max(source.end_of_support for source in BOX_SOURCES.values())
        # No resolver listens on the namespace's loopback.
        return Runs(sound, spoiled, expected_failures, check(folder, last_day, resolver="127.0.0.1"))


def test_all_passes_while_upstream_is_as_the_table_says(runs):
    assert (runs.sound.status, runs.sound.failed) == (0, [])
    said = "\n".join(runs.sound.passed)
    assert f"signing key of Kubernetes, deb: lasts until {LATER}" in said
    for image in ("kube-apiserver:v", "etcd:", "coredns/coredns:", "pause:", "metrics-server/metrics-server:v"):
        assert f"image registry.k8s.io/{image}" in said
    assert "image ghcr.io/flannel-io/flannel:v" in said
    for program in (
        "kubeadm",
        "kubelet",
        "kubectl",
        "cri-o",
        "containerd",
        "runc",
        "cni",
        "crictl",
        "cri-dockerd",
        "helm",
    ):
        files = [line for line in runs.sound.passed if re.fullmatch(rf"release file \S+/{program}[^/]*", line)]
        assert ["arm64" in line for line in files] == [False, True], program


def test_every_manifest_of_the_table_is_checked(runs):
    releases = [release for subject in (*NETWORKS.values(), *ADDONS.values()) for release in subject.releases]
    pinned = {manifest.url for release in releases for manifest in release.manifests}
    assert {line.split()[1] for line in runs.sound.passed if line.startswith("manifest ")} == pinned


def test_each_fault_fails_its_own_check_and_no_other(runs):
    assert runs.spoiled.status == 1
    for pattern in runs.expected_failures:
        assert [line for line in runs.spoiled.failed if re.fullmatch(pattern, line)], (pattern, runs.spoiled.failed)
    assert len(runs.spoiled.failed) == len(runs.expected_failures), runs.spoiled.failed


def test_what_cannot_be_reached_fails(runs):
    assert runs.cut_off.status == 1
    offline = sorted(runs.cut_off.passed)  # The table alone answers these, and Traefik's manifest is our own.
    assert [line.split()[0] for line in offline] == ["Calico", "list"] and "images in ingress" in offline[1]
    for line in runs.cut_off.failed:
        assert line.startswith(("support for", "kubeadm's list")) or "could not be reached" in line


def test_an_end_of_life_fails_a_month_ahead(runs):
    ends = "\n".join(line for line in runs.cut_off.failed if line.startswith("support for"))
    assert f"the default Kubernetes, {DEFAULT}: ended on {upstream.END_OF_LIFE[DEFAULT]}" in ends
    assert re.search(r"Ubuntu .*: ends on \S+, within a month", ends)
