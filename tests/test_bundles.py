"""Bundles and image archives as files. tests/nodes/test_bundle.py builds clusters from them."""

import gzip
import io
import json
import sys
import tarfile
import zipfile

import pytest
from registry import docker_archive, published_image, sha256, tar

from provision import InputError, Lab
from provision.cache.archives import local_images
from provision.cache.blobs import Blob
from provision.cache.bundle import Bundle, BundleIndex, manifest_key, write_bundle
from provision.files.manifests import read_manifest
from provision.lab.loading import load_inventory, with_bundled_manifests

URL = "https://course.example.test/app.yml?token=t0ken"
MANIFEST = b"{apiVersion: v1, kind: Namespace, metadata: {name: from-the-bundle}}"
INVENTORY = "control_planes: [cp1.invalid]\nbundle: lab.bundle\n"


@pytest.fixture
def bundle(tmp_path):
    index = BundleIndex(
        kubernetes="1.33.4",
        systems={},
        images={},
        files={},
        manifests={manifest_key(URL.replace("//", "//teacher:s3cret@")): sha256(MANIFEST)},
        blobs={sha256(MANIFEST): "app.yml"},
    )
    write_bundle(tmp_path / "lab.bundle", index, [Blob.of(MANIFEST)])
    return tmp_path / "lab.bundle"


def test_a_bundle_gives_the_manifests_and_the_version_with_no_network(bundle, write, no_network):
    inventory = with_bundled_manifests(load_inventory(write(f'{INVENTORY}manifests: ["{URL}"]', "lab.yml"), {}))
    assert read_manifest(inventory.manifests[0]).objects[0]["metadata"]["name"] == "from-the-bundle"
    assert str(inventory.default_kubernetes) == "1.33.4"
    assert b"s3cret" not in bundle.read_bytes() and b"t0ken" not in bundle.read_bytes()


def newer(content):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("bundle.json", json.dumps({"version": 2}))
    return packed.getvalue()


@pytest.mark.parametrize(
    ("edit", "problem"),
    [
        (lambda content: content[:-40], "is not a bundle, or is cut short"),
        (lambda content: b"", "is not a bundle"),
        (lambda content: content.replace(b"1.33.4", b"1.33.5"), "cut short or damaged"),
        (lambda content: content.replace(b"from-the", b"from-tha"), "is damaged. It lacks a whole app.yml"),
        (newer, "is a bundle of version 2. Upgrade provision"),
    ],
)
def test_a_bad_bundle_is_refused_before_any_login(bundle, write, no_network, edit, problem):
    bundle.write_bytes(edit(bundle.read_bytes()))
    with pytest.raises(InputError, match=problem):
        Lab.load(write(f'{INVENTORY}manifests: ["{URL}"]', "lab.yml")).up()


def test_a_missing_bundle_or_manifest_is_named(bundle, write, no_network):
    inventory = write(f'{INVENTORY}manifests: ["https://course.example.test/other.yml"]', "lab.yml")
    with pytest.raises(InputError, match=r"lacks the manifest other\.yml"):
        Lab.load(inventory).up()
    with pytest.raises(InputError, match=r"Cannot read the bundle .*typo\.bundle: No such file"):
        Lab.load(inventory, bundle=bundle.with_name("typo.bundle")).up()


def test_no_name_in_a_bundle_becomes_a_path(bundle, write, tmp_path, private_home):
    with zipfile.ZipFile(bundle, "a") as archive:
        for name in ("../escaped", "blobs/../../escaped", str(tmp_path / "escaped")):
            archive.writestr(zipfile.ZipInfo(name), "x")
    with_bundled_manifests(load_inventory(write(f'{INVENTORY}manifests: ["{URL}"]', "lab.yml"), {}))
    Bundle.at(bundle).verify()
    assert not [*tmp_path.parent.rglob("escaped"), *private_home.rglob("escaped")]


def test_bundle_replaces_no_file_that_is_not_one(write, no_network):
    inventory = write(INVENTORY, "lab.yml")
    with pytest.raises(InputError, match="exists and is not a bundle"):
        Lab.load(inventory).bundle(inventory)
    with pytest.raises(InputError, match="is not a folder"):
        Lab.load(inventory).bundle(inventory.parent / "missing" / "lab.bundle")


def oci_archive(name):
    files = published_image("app", "1")
    root = files.pop("v2/app/manifests/1")
    entry = {"digest": f"sha256:{sha256(root)}", "annotations": {"org.opencontainers.image.ref.name": name}}
    blobs = {f"./blobs/sha256/{sha256(content)}": content for content in files.values()}
    return tar(blobs | {"./index.json": json.dumps({"manifests": [entry]}).encode()})


def read(tmp_path, content):
    (tmp_path / "my image.tar").write_bytes(content)
    return [image.built_for("amd64") for image in local_images(str(tmp_path / "my image.tar"), tmp_path)]


@pytest.mark.parametrize(
    "content",
    [docker_archive(["app:1"]), gzip.compress(docker_archive(["app:1"])), oci_archive("app:1")],
    ids=["docker", "gzip", "oci"],
)
def test_each_kind_of_archive_is_sent_whole_under_its_full_name(tmp_path, content):
    (image,) = read(tmp_path, content)
    with tarfile.open(fileobj=io.BytesIO(b"".join(image.archive()))) as sent:
        (entry,) = json.load(sent.extractfile("manifest.json"))
        assert entry["RepoTags"] == ["docker.io/library/app:1"]
        assert json.load(sent.extractfile(entry["Config"]))["architecture"] == "amd64"
        assert [f"blobs/sha256/{sha256(sent.extractfile(path).read())}" for path in entry["Layers"]] == entry["Layers"]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b"FROM scratch", "is not a whole image archive"),
        (tar({"etc/passwd": b"as docker export writes it"}), "is not a whole image archive"),
        (docker_archive(["app:1"])[:2000], "is not a whole image archive"),
        (docker_archive(["app:1; reboot"]), "is not a whole image archive"),
        (docker_archive(None), "names no image"),
        (docker_archive(["app:1"], "arm64"), "built for arm64, not for amd64. .* `--platform linux/amd64`"),
    ],
    ids=["text", "a file system", "cut short", "an odd name", "no name", "from a Mac"],
)
def test_an_archive_that_will_not_do_is_named(tmp_path, content, problem):
    with pytest.raises(InputError, match=problem):
        read(tmp_path, content)


def test_an_archive_writes_nothing_outside_its_folder(tmp_path):
    read(tmp_path, docker_archive(["app:1"], **{"../../escaped": b"x", str(tmp_path / "escaped"): b"x"}))
    assert not list(tmp_path.parent.rglob("escaped"))


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("app.tar", "no file app.tar, and that is not"),
        ("--help", "not the name"),
        ("app:1", "Neither Docker nor Podman"),
    ],
)
def test_an_image_that_is_nowhere_is_named(tmp_path, monkeypatch, source, problem):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match=problem):
        local_images(source, tmp_path)


@pytest.mark.skipif(sys.platform == "win32", reason="uses shell scripts")
@pytest.mark.parametrize(("typed", "asked"), [("app", "app:latest"), ("app:1", "app:1")])
def test_a_name_is_saved_with_one_tag_by_the_engine_that_has_it_and_stays_as_typed(tmp_path, monkeypatch, typed, asked):
    (tmp_path / "saved").write_bytes(docker_archive([f"localhost/{asked}"]))
    for engine, script in {"docker": "exit 1", "podman": f'[ "$4" = {asked} ] && cp {tmp_path}/saved "$3"'}.items():
        (tmp_path / engine).write_text(f"#!/bin/sh\n{script}")
        (tmp_path / engine).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    assert [image.name for image in local_images(typed, tmp_path)] == [f"docker.io/library/{asked}"]
