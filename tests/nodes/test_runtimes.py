"""Real CRI-O, and real Docker with cri-dockerd: kept where they are installed, and installed where they are not."""

import hashlib
import json
import shutil
import subprocess
from pathlib import Path

import pytest
from keys import sign_with_another_key
from running import hand_built, proven, sandbox
from systems import (
    APT_INSTALL,
    assert_settled,
    assert_survives_a_reboot,
    build_by_hand,
    publish_deb,
    runtimes,
    up_as_planned,
)

from provision.machines.computer import architecture, write_tree
from provision.model import upstream
from provision.model.upstream import PROBE_IMAGE
from provision.model.version import Version

pytestmark = pytest.mark.long

WITHIN_LIMITS = Path(__file__).with_name("within_limits.sh").read_text()
INVENTORY = """\
cluster: {{name: test-runtime, cni: bridge{more}}}
sandbox: {{packages: [conmon, docker.io, docker-cli], files: "{files}"}}
control_planes: [cp1]
workers: [{workers}]
"""
CRIO_REPOSITORY = "repositories/isv:/cri-o:/stable:/v1.34/deb"
CRIO_PACKAGE = """\
Package: cri-o
Version: {}-1.1
Architecture: {}
Depends: conmon, runc, iptables
Maintainer: the tests
Description: CRI-O, repacked
"""


def publish_crio(built, stage, files):
    """In a repository laid out like CRI-O's own."""
    version = Version.find(subprocess.check_output([built / "crio", "--version"], text=True))
    shutil.copytree(built / "root", stage, dirs_exist_ok=True)
    write_tree(
        stage,
        {
            "DEBIAN/control": CRIO_PACKAGE.format(version, architecture()),
            "DEBIAN/conffiles": "/etc/crictl.yaml\n",
            # crun cannot make its cgroups inside a node on cgroup v1.
            "etc/crio/crio.conf.d/15-runc.conf": '[crio.runtime]\ndefault_runtime = "runc"\n',
            "usr/libexec/crio/runc": WITHIN_LIMITS,
            "usr/libexec/crio/conmon": '#!/bin/sh\nexec /usr/bin/conmon "$@"\n',
        },
    )
    for name in ("crio", "pinns"):
        subprocess.run(["install", "-D", built / name, stage / "usr/bin" / name], check=True)
    publish_deb(stage, files / upstream.crio_repository(version, "deb").path)
    return files


@pytest.fixture(scope="module")
def crio_files(tmp_path_factory):
    return publish_crio(hand_built("cri-o"), tmp_path_factory.mktemp("stage"), tmp_path_factory.mktemp("files"))


@pytest.fixture(scope="module")
def docker_files(tmp_path_factory):
    built, files = hand_built("cri-dockerd"), tmp_path_factory.mktemp("files")
    archive = files / upstream.cri_dockerd(architecture()).path
    archive.parent.mkdir(parents=True)
    subprocess.run(["tar", "-I", "gzip -1", "-chf", archive, "-C", built.parent, "cri-dockerd/cri-dockerd"], check=True)
    return files


def with_own_cri_dockerd(text, files):
    """The inventory has to vouch for a build that is not upstream's."""
    sums = {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in files.rglob("cri-dockerd-*.tgz")}
    return f"{text}mirrors: {json.dumps({'checksums': sums})}\n"


def assert_prepared_and_restorable(lab):
    assert not [c for c in lab.json("plan")["changes"] if c["task"].startswith(("install_r", "configure", "pull"))]
    assert proven(lab.json("restore", "--yes"))
    assert_survives_a_reboot(lab)


def test_crio_carries_a_cluster_and_its_own_bridge_does_not_get_the_pods(tmp_path, crio_files):
    with sandbox(tmp_path, INVENTORY.format(more="", files=crio_files, workers="w1")) as lab:
        lab.put("cp1", "/tmp/cri-o.deb", next(crio_files.rglob("*.deb")).read_bytes())
        lab.put("cp1", "/etc/crio/crio.conf.d/20-mine.conf", b'[crio.runtime]\nlog_level = "warn"\n')
        lab.sh("cp1", f"{APT_INSTALL} /tmp/cri-o.deb; cd /etc/cni/net.d; mv *.disabled 10-crio-bridge.conflist")
        lab.sh("cp1", "systemctl enable --now crio")
        lab.put("cp1", "/usr/local/bin/crictl", (hand_built("cri-o") / "crictl").read_bytes())  # w1 pulls without.
        up_as_planned(lab)
        assert runtimes(lab) == ["cri-o"] * 2  # The bare worker follows.
        lab.sh("all", "! command -v containerd")
        pods = [pod["status"]["podIP"] for pod in lab.get("pods -A -l k8s-app=kube-dns")["items"]]
        assert [address[:7] for address in pods] == ["10.244."] * 2
        settings = lab.sh("cp1", "crio status config")
        assert 'log_level = "warn"' in settings and 'pause_image = "registry.k8s.io/pause:3.10.1"' in settings
        assert_settled(lab)
        refused = lab.json("up", "--runtime", "containerd", expect=4)
        assert "runs its pods with cri-o, not containerd" in refused["error"]["message"]
        lab.json("reset", "--yes")
        lab.sh("all", "! pgrep -x 'conmon|etcd|kube-proxy'")
        assert_prepared_and_restorable(lab)


def test_crio_follows_an_upgrade_and_the_restore_that_undoes_it(tmp_path, crio_files):
    def versions():
        (node,) = (node["status"]["nodeInfo"] for node in lab.get("nodes")["items"])
        return [Version.find(node[key]).minor for key in ("kubeletVersion", "containerRuntimeVersion")]

    files = publish_crio(hand_built("cri-o-1.33"), tmp_path / "stage", shutil.copytree(crio_files, tmp_path / "files"))
    with sandbox(
        tmp_path, INVENTORY.format(more=', runtime: cri-o, kubernetes: "1.33"', files=files, workers="")
    ) as lab:
        lab.json("up")
        assert versions() == [33, 33]
        upgraded = lab.json("upgrade", "--kubernetes", "1.34")
        assert proven(upgraded) and versions() == [34, 34]
        assert proven(lab.json("restore", upgraded["save"], "--yes")) and versions() == [33, 33]


def test_docker_carries_a_cluster_beside_its_own_containers(tmp_path, docker_files):
    built = hand_built("cri-dockerd")
    mine = {"insecure-registries": ["mirror.sandbox.test"], "log-opts": {"max-size": "7m"}}
    text = with_own_cri_dockerd(INVENTORY.format(more="", files=docker_files, workers="w1"), docker_files)
    with sandbox(tmp_path, text.replace("sandbox: {", "sandbox: {debian: {w1: 12}, ")) as lab:
        for host in ("cp1", "w1"):
            lab.put(host, "/usr/local/sbin/runc", WITHIN_LIMITS.encode())
        lab.put("cp1", "/etc/docker/daemon.json", json.dumps(mine).encode())
        lab.put("cp1", "/usr/bin/cri-dockerd", (built / "cri-dockerd").read_bytes())
        for unit in ("cri-docker.service", "cri-docker.socket"):
            lab.put("cp1", f"/usr/lib/systemd/system/{unit}", (built / unit).read_bytes())
        image = PROBE_IMAGE.replace("registry.k8s.io", "mirror.sandbox.test")
        lab.sh("cp1", f"{APT_INSTALL} docker.io docker-cli; docker run --detach --rm --name mine {image} sleep 3600")
        look = "docker inspect mine --format '{{.State.Running}} {{.State.Pid}}'"
        before = lab.sh("cp1", look)
        up_as_planned(lab)
        assert runtimes(lab) == ["docker"] * 2
        assert json.loads(lab.sh("cp1", "cat /etc/docker/daemon.json")).items() >= mine.items()
        assert lab.sh("all", "docker info --format {{.CgroupDriver}}").split() == ["systemd"] * 2
        assert_settled(lab)
        lab.json("reset", "--yes")
        assert lab.sh("all", "docker ps --all --format {{.Names}}").split() == ["mine"]
        assert lab.sh("cp1", look) == before
        assert_prepared_and_restorable(lab)


@pytest.mark.parametrize(("runtime", "files"), [("cri-o", "crio_files"), ("docker", "docker_files")])
def test_the_printed_commands_build_it_and_a_rebuild_changes_it(tmp_path, request, runtime, files):
    files = request.getfixturevalue(files)
    text = with_own_cri_dockerd(INVENTORY.format(more=f", runtime: {runtime}", files=files, workers=""), files)
    with sandbox(tmp_path, text) as lab:
        if runtime == "docker":
            lab.put("cp1", "/usr/local/sbin/runc", WITHIN_LIMITS.encode())
        build_by_hand(lab)
        assert runtimes(lab) == [runtime]
        unsaid = lab.variant("unsaid.yml", f", runtime: {runtime}", "")
        up_as_planned(unsaid, "--rebuild", "--yes")
        assert runtimes(lab) == [runtime]
        up_as_planned(unsaid, "--rebuild", "--yes", "--runtime", "containerd")
        assert runtimes(lab) == ["containerd"]
        assert unsaid.json("plan")["changes"] == []


def test_a_cri_dockerd_that_is_not_upstreams_is_not_installed(tmp_path, docker_files):
    with sandbox(tmp_path, INVENTORY.format(more=", runtime: docker", files=docker_files, workers="")) as lab:
        assert ".tgz does not have the SHA-256" in lab.json("prepare", expect=1)["error"]["message"]
        assert not lab.attempt("cp1", "command -v cri-dockerd").ok


def test_crio_comes_from_its_release_bundle_where_its_key_is_another(tmp_path, crio_files):
    """The bundle has upstream's name and top folder, and like upstream's it installs itself."""
    files, bundle = shutil.copytree(crio_files, tmp_path / "files"), tmp_path / "cri-o"
    sign_with_another_key(files, CRIO_REPOSITORY)
    write_tree(bundle, {"install": "#!/bin/sh\ncp -r --remove-destination root/etc root/usr /\n"})
    subprocess.run(["dpkg-deb", "--extract", next(files.rglob("*.deb")), bundle / "root"], check=True)
    release = upstream.crio("v1.34.0", architecture())
    write_tree(files, {upstream.latest_crio(Version(1, 34)): "v1.34.0\n", release.path: ""})
    subprocess.run(["tar", "-I", "gzip -1", "-cf", files / release.path, "-C", tmp_path, "cri-o"], check=True)
    write_tree(files, {release.checksums: hashlib.sha256((files / release.path).read_bytes()).hexdigest()})
    with sandbox(tmp_path, INVENTORY.format(more=", runtime: cri-o", files=files, workers="")) as lab:
        lab.sh("cp1", f"{APT_INSTALL} conmon runc")
        assert any("so CRI-O comes from" in note for note in up_as_planned(lab)["notes"])
        assert runtimes(lab) == ["cri-o"]
        lab.sh("cp1", "! dpkg --status cri-o; apt-get update --error-on=any")
