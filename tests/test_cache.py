"""The cache on this computer, against a server on loopback."""

import io
import json
import os
import random
import socket
import subprocess
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import registry
from registry import published_image, sha256
from running import provision, provision_json

from provision import ProvisionError
from provision.cache.images import ImageError
from provision.cache.meter import Meter
from provision.cache.store import Store
from provision.cache.upstream import Upstream
from provision.delivery.ahead import fetch_ahead
from provision.delivery.apt import outdated_indexes
from provision.files.downloads import DownloadError
from provision.machines.computer import can_run_sandbox
from provision.model.fields import Mirrors
from provision.model.needs import Images, Packages, ReleaseFiles
from provision.model.spec import Release
from provision.model.upstream import kubernetes
from provision.model.version import Version

CONTENT = random.Random(1).randbytes(300_000)
URL = "https://packages.example.test/a.deb"


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with registry.server() as serving:
        serving.files["a.deb"] = CONTENT
        yield serving


def new_run(server):
    return Upstream(print, server.address)


def fetch(server, content=CONTENT):
    return new_run(server).file(URL, sha256(content), "a.deb", len(content)).read()


def test_runs_at_once_and_later_ones_share_one_download(server):
    server.pause = 0.3
    with ThreadPoolExecutor() as runs:
        assert list(runs.map(fetch, [server] * 4)) == [CONTENT] * 4
    assert fetch(server) == CONTENT
    assert len(server.requests) == 1


@pytest.mark.parametrize("damage", [b"", CONTENT[:-1], b"x" + CONTENT[1:]], ids=["empty", "short", "changed"])
def test_a_corrupted_entry_is_fetched_again(server, damage):
    fetch(server)
    (Store().folder / sha256(CONTENT)).write_bytes(damage)
    assert fetch(server) == CONTENT
    assert len(server.requests) == 2


def test_a_download_that_keeps_breaking_is_resumed(server):
    server.breaks_after = 70_000
    assert fetch(server) == CONTENT
    assert server.ranges() == [None, *(f"bytes={69_999 * number}-" for number in (1, 2, 3, 4))]


@pytest.mark.parametrize(
    ("left", "takes_ranges", "ranges"),
    [
        (CONTENT[:1000], True, ["bytes=999-"]),
        (CONTENT, True, ["bytes=299999-"]),
        (CONTENT[:1000], False, ["bytes=999-"]),
        (b"x" * 1000, True, ["bytes=999-", None]),
        (CONTENT * 2, True, ["bytes=599999-", None]),
    ],
    ids=["a part", "all", "no ranges", "a wrong part", "too much"],
)
def test_the_next_run_carries_on_from_what_a_killed_one_left(server, left, takes_ranges, ranges):
    server.takes_ranges = takes_ranges
    Store().folder.mkdir(parents=True)
    (Store().folder / f"{sha256(CONTENT)}.part").write_bytes(left)
    assert fetch(server) == CONTENT
    assert server.ranges() == ranges


def test_what_does_not_match_its_digest_is_never_kept(server):
    with pytest.raises(DownloadError, match=f"its checksum .* is {sha256(CONTENT)}"):
        fetch(server, b"x" + CONTENT[1:])
    assert Store().kept() == []


@pytest.mark.skipif(not can_run_sandbox(), reason="mounts a small file system")
def test_a_full_disk_is_named_and_leaves_the_cache_sound(server, tmp_path):
    server.files["small.deb"] = b"small"
    (tmp_path / "cache").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200k", "small", tmp_path / "cache"], check=True)
    try:
        new_run(server).file("https://example.test/small.deb", sha256(b"small"), "small.deb")
        with pytest.raises(ProvisionError, match=r"disk is full: .* has no room for a.deb.\n.*cache prune"):
            fetch(server)
        assert [(kept.name, kept.size) for kept in Store().kept()] == [("small.deb", 5)]
        subprocess.run(["mount", "-o", "remount,size=1m", tmp_path / "cache"], check=True)
        assert fetch(server) == CONTENT
    finally:
        subprocess.run(["umount", tmp_path / "cache"], check=True)


@pytest.mark.parametrize("site", ["localhost:3142", "127.0.0.1", "127.1", "[::1]", "apt.localhost"])
def test_a_nodes_own_loopback_is_not_looked_for_here(server, site):
    with pytest.raises(DownloadError, match="only the node can reach"):
        new_run(server).file(f"http://{site}/a.deb", sha256(CONTENT), "a.deb")
    assert server.requests == []


def test_a_site_out_of_reach_is_tried_once_and_its_password_is_not_shown(server):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        port = closed.getsockname()[1]
    upstream = Upstream(print, f"127.0.0.1:{port}")
    with pytest.raises(DownloadError) as first:
        upstream.text("https://me:s3cret@example.test/one")
    with socket.create_server(("127.0.0.1", port)) as late, pytest.raises(DownloadError) as second:
        late.setblocking(False)
        upstream.text("https://example.test/two")
    assert first.value.is_out_of_reach and second.value.is_out_of_reach
    assert "s3cret" not in str(first.value)


def test_a_site_that_has_answered_is_not_given_up_for_one_failed_connection(server, monkeypatch):
    upstream, connect = new_run(server), socket.create_connection
    upstream.text(URL)

    def time_out_once(*_):
        monkeypatch.setattr(socket, "create_connection", connect)
        raise TimeoutError("timed out")

    monkeypatch.setattr(socket, "create_connection", time_out_once)
    assert upstream.file(URL, sha256(CONTENT), "a.deb").read() == CONTENT


def test_a_small_file_is_asked_for_again_after_a_failed_connection_but_not_after_a_404(server, monkeypatch):
    upstream, connect = new_run(server), socket.create_connection
    server.files["b"] = b"b"
    upstream.text(URL)

    def time_out_once(*_):
        monkeypatch.setattr(socket, "create_connection", connect)
        raise TimeoutError("timed out")

    monkeypatch.setattr(socket, "create_connection", time_out_once)
    assert upstream.text(URL.replace("a.deb", "b")) == b"b"
    with pytest.raises(DownloadError):
        upstream.text(URL.replace("a.deb", "absent"))
    assert [path for _, path, _ in server.requests] == ["/a.deb", "/b", "/absent"]


def test_the_packages_and_images_of_a_minors_newest_patch_are_fetched_ahead(server):
    def entry(name, version, architecture="amd64"):
        path, content = f"{architecture}/{name}_{version}.deb", f"{name} {version} {architecture}".encode()
        server.files[f"core:/stable:/v1.34/deb/{path}"] = content
        fields = {"Package": name, "Version": version, "Architecture": architecture, "Filename": path}
        return "".join(f"{k}: {v}\n" for k, v in (fields | {"Size": len(content), "SHA256": sha256(content)}).items())

    entries = [entry("kubeadm", f"1.34.{patch}-1.1") for patch in (2, 10, 9)]
    entries += [entry("kubeadm", "1.34.11-1.1", "arm64"), entry("cri-tools", "1.34.0-1.1"), entry("other", "1.0.0")]
    index = server.files["core:/stable:/v1.34/deb/Packages"] = "\n".join(entries).encode()
    server.files["core:/stable:/v1.34/deb/InRelease"] = f"SHA256:\n {sha256(index)} {len(index)} Packages".encode()
    server.files |= published_image("kube-proxy", "v1.34.10")
    packages = Packages(SimpleNamespace(architecture="amd64"), ("kubeadm=1.34.*", "?exact-name(cri-tools)"))
    images = Images("amd64", "containerd", ("quay.io/absent:1",), {}, "", ("registry.k8s.io/kube-proxy",))
    fetch_ahead(new_run(server), Release(Version(1, 34), Mirrors()), [packages, images])
    names = ["cri-tools_1.34.0-1.1.deb", "kubeadm_1.34.10-1.1.deb", "registry.k8s.io/kube-proxy:v1.34.10"]
    assert [kept.name for kept in Store().kept()] == ["Kubernetes' list of packages", *names]


def layers_in(image):
    with tarfile.open(fileobj=io.BytesIO(b"".join(image.archive()))) as archive:
        for path in json.load(archive.extractfile("manifest.json"))[0]["Layers"]:
            with tarfile.open(fileobj=archive.extractfile(path)) as layer:
                yield layer.extractfile("built-for").read()


def test_an_image_comes_for_one_architecture_with_a_token_that_only_the_registry_sees(server):
    server.files |= published_image("library/app", "1")
    server.wants_token = True
    image = new_run(server).image("docker.io/library/app:1", "arm64", {})
    assert list(layers_in(image)) == [b"arm64"]
    assert image.manifests[0].read() == server.files["v2/library/app/manifests/1"]
    paths = [path for _, path, _ in server.requests]
    assert [path for path in paths if "token" in path] == ["/token?service=hub&scope=repository%3Aa%3Apull%2Cpush"]
    assert sum(path.startswith("/store/") for path in paths) == 2


def test_a_later_run_only_asks_what_the_tag_means_now(server):
    def pull():
        server.requests.clear()
        return list(layers_in(new_run(server).image("quay.io/app:1", "amd64", {})))

    server.files |= published_image("app", "1")
    pull()
    assert pull() == [b"amd64"]
    assert [method for method, _, _ in server.requests] == ["HEAD"]
    server.files |= published_image("app", "1", content=b" again")
    assert pull() == [b"amd64 again"]


@pytest.mark.parametrize(
    ("mirror", "path"),
    [
        ("https://mirror.test/", "v2/app"),
        ("https://mirror.test/v2/quay", "v2/quay/app"),
        ("http://m.test/a", "a/v2/app"),
    ],
)
def test_a_mirror_is_asked_as_containerd_asks_it(server, mirror, path):
    server.files |= {name.replace("v2/app", path): body for name, body in published_image("app", "1").items()}
    new_run(server).image("quay.io/app:1", "amd64", {"quay.io": mirror})
    assert server.requests[0][1] == f"/{path}/manifests/1?ns=quay.io"


def test_an_image_for_another_architecture_is_named(server):
    server.files |= published_image("app", "1", ["amd64"])
    with pytest.raises(ImageError, match="is built for amd64, not for Linux on arm64"):
        new_run(server).image("quay.io/app:1", "arm64", {})


def test_a_digest_from_a_registry_cannot_name_a_path(server):
    manifest = {"config": {"mediaType": "x", "digest": "sha256:../../escaped", "size": 1}, "layers": []}
    body = json.dumps(manifest).encode()
    server.files |= {"v2/app/manifests/1": body, f"v2/app/manifests/sha256:{sha256(body)}": body}
    with pytest.raises(ImageError, match="no SHA-256"):
        new_run(server).image("quay.io/app:1", "amd64", {})


def test_release_files_come_with_their_tag_and_checksums(server):
    kubeadm, lacking = (kubernetes(name, "$tag", "amd64") for name in ("kubeadm", "other"))
    path = kubeadm.at("v1.34.3").path
    files = {"release/stable-1.34.txt": b"v1.34.3\n", path: CONTENT, f"{path}.sha256": sha256(CONTENT).encode()}
    server.files |= files
    need = ReleaseFiles((kubeadm, lacking), (lacking,), Mirrors(), ("binaries", "release/stable-1.34.txt"))
    assert {path: blob.read() for path, blob in new_run(server).release_files(need).items()} == files


def test_only_the_lists_that_apt_lacks_or_has_in_another_size_are_fetched():
    base = "http://archive.example.test/dists/noble/"
    sizes = {"main/Packages": 900, "main/Packages.gz": 200, "main/Packages.xz": 100, "universe/Packages": 5000}
    sizes |= {"universe/Packages.gz": 700, "empty/Packages": 0, "empty/Packages.xz": 32, "source/Sources.xz": 9}
    release = "MD5Sum:\n " + "f" * 32 + " 1 main/Packages.xz\nSHA256:\n"
    release += "".join(f" {size:064} {size:16} {path}\n" for path, size in sizes.items())
    wanted = {f"{base}{part}/Packages.xz": part for part in ("main", "universe", "empty", "absent")}
    wanted["http://other.example.test/main/Packages.xz"] = "other"

    def fetched(has):
        return [(file.url, file.name, file.size) for file in outdated_indexes(base, release, wanted, has)]

    universe = (f"{base}universe/Packages.gz", "universe.gz", 700)
    assert fetched({}) == [(f"{base}main/Packages.xz", "main.xz", 100), universe]
    assert fetched({"main": 900, "universe": 4999}) == [universe]


def test_progress_has_bytes_speed_and_time_left():
    said, now = [], [100.0]
    meter = Meter(said.append, lambda: now[0])
    with meter.watching("a", 40_000_000) as advance, meter.watching("b", 60_000_000):
        now[0] += 4
        advance(20_000_000, 30_000_000, 0)  # An earlier run had brought the rest.
    assert said == ["downloading 30 MB of 100 MB, 5.0 MB/s, 14 s left"]


def test_the_command_shows_what_is_kept_and_prunes_what_was_not_used(server):
    big = server.files["big.deb"] = CONTENT * 10
    new_run(server).file("https://example.test/big.deb", sha256(big), "big.deb")
    fetch(server)
    for file in Store().folder.iterdir():
        os.utime(file, (time.time() - 40 * 86400,) * 2)
    fetch(server)
    lines = [line.split() for line in provision("cache").stdout.splitlines()]
    assert [line[:2] + line[3:] for line in lines[:2]] == [
        ["3.0", "MB", "big.deb"],
        ["0.3", "MB", "1", "small", "file"],
    ]
    assert provision("cache", "prune").stdout == "Freed 3.0 MB.\n"
    assert [kept["name"] for kept in provision_json("cache")["kept"]] == ["a.deb"]
    assert provision_json("cache", "prune", "--all")["freed_bytes"] == len(CONTENT)
    assert provision_json("cache")["kept"] == []


def test_pruning_spares_a_download_that_is_under_way(server):
    def complete(part):
        part.write_bytes(CONTENT)
        assert provision("cache", "prune", "--all").stdout == "Freed 0.0 MB.\n"

    assert Store().get(sha256(CONTENT), "a.deb", complete).read() == CONTENT
