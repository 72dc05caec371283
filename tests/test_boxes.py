"""`provision box`, against a site on loopback."""

import io
import json
import platform
import random
import shutil
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from image_site import image_site
from pycdlib.pycdlib import PyCdlib
from running import needs_vagrant, provision_json

from provision.machines.boxes.cache import this_architecture
from provision.machines.boxes.maker import VAGRANT_KEYS, describe_machine

CONTENT = random.Random(0).randbytes(3_000_000)
needs_qemu_img = pytest.mark.skipif(not shutil.which("qemu-img"), reason="needs qemu-img")


@pytest.fixture
def site():
    with image_site() as site:
        yield site


@pytest.fixture
def box(site, tmp_path):
    inventory = tmp_path / "lab.yml"
    inventory.write_text(f"machines: vagrant\nmirrors: {{cloud_images: '{site.url}/'}}\ncontrol_planes: [cp1]\n")

    def run(provider="virtualbox", architecture="amd64", expect=0, **env):
        choice = ("--provider", provider, "--architecture", architecture)
        env = {"XDG_CACHE_HOME": str(tmp_path / "my cäche, 1"), **env}
        result = provision_json("box", inventory, *choice, expect=expect, env=env)
        return result["error"]["message"] if expect else Path(result["file"])

    return run


def qemu_img(*arguments):
    return subprocess.run(["qemu-img", *arguments], capture_output=True, check=True).stdout


def test_ubuntus_own_box_is_downloaded_once_even_by_runs_at_the_same_time(site, box):
    site.publish("virtualbox", "amd64", CONTENT)
    with ThreadPoolExecutor() as pool:
        (file,) = set(pool.map(lambda _: box(), range(3)))
    assert file.read_bytes() == CONTENT
    assert box() == file
    assert [name for name, _ in site.requests] == ["SHA256SUMS", "ubuntu-22.04-server-cloudimg-amd64-vagrant.box"]
    assert [other for other in file.parent.iterdir() if other.suffix != ".lock"] == [file]


def test_a_file_with_another_checksum_is_refused_and_not_kept(site, box, tmp_path):
    path = site.publish("virtualbox", "amd64", CONTENT)
    site.files[path] = CONTENT[::-1]
    assert "its checksum (SHA-256) is" in box(expect=2)
    assert [*tmp_path.rglob("*.box"), *tmp_path.rglob("*.download")] == []
    site.files[path] = CONTENT
    assert box().read_bytes() == CONTENT


def test_a_file_without_a_published_checksum_is_not_downloaded(site, box):
    assert "mirrors.cloud_images" in box(expect=2)
    path = site.publish("virtualbox", "amd64", CONTENT)
    site.files[f"{path.rpartition('/')[0]}/SHA256SUMS"] = b"<html>Log in to the campus network</html>"
    assert "has no checksum for ubuntu-22.04" in box(expect=2)
    assert {name for name, _ in site.requests} == {"SHA256SUMS"}


@pytest.mark.parametrize("takes_ranges", [True, False])
def test_a_broken_download_is_carried_on(site, box, takes_ranges):
    site.publish("virtualbox", "amd64", CONTENT)
    site.takes_ranges, site.hangs_up_after = takes_ranges, 2_000_000
    assert "the connection broke" in box(expect=2)
    site.hangs_up_after = None
    assert box().read_bytes() == CONTENT
    assert site.requests[-1][1] == "bytes=1999999-"


def test_a_part_of_an_older_build_is_not_carried_on(site, box):
    site.publish("virtualbox", "amd64", CONTENT[::-1])
    site.hangs_up_after = 2_000_000
    box(expect=2)
    site.publish("virtualbox", "amd64", CONTENT)
    site.hangs_up_after = None
    assert box().read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("provider", "architecture", "advice"),
    [
        ("vmware_desktop", "arm64", "vagrant up --provider virtualbox"),
        ("libvirt", "arm64", "PROVISION_BOX_URL"),
        ("virtualbox", "riscv64", "PROVISION_BOX_URL"),
        ("libvirt", "amd64", "Install the package qemu-utils"),
        ("virtualbox", "arm64", "Install VirtualBox 7.1"),
    ],
)
def test_what_cannot_be_served_is_said_before_any_download(site, box, tmp_path, provider, architecture, advice):
    assert advice in box(provider, architecture, expect=2, PATH=str(tmp_path))
    assert site.requests == []


def test_a_cache_that_cannot_be_written_is_named(box, tmp_path):
    assert "Cannot write the box in" in box(expect=2, XDG_CACHE_HOME=str(tmp_path / "lab.yml"))


@needs_qemu_img
def test_a_box_for_libvirt_has_a_large_disk_and_a_seed(site, box, tmp_path):
    (tmp_path / "raw").write_bytes(CONTENT)
    qemu_img("convert", "-c", "-f", "raw", "-O", "qcow2", tmp_path / "raw", tmp_path / "image")
    site.publish("libvirt", "amd64", (tmp_path / "image").read_bytes())
    with tarfile.open(box("libvirt")) as archive:
        for name in archive.getnames():
            (tmp_path / name).write_bytes(archive.extractfile(name).read())
    metadata = json.loads((tmp_path / "metadata.json").read_text())
    assert metadata["provider"] == "libvirt"
    system, seed = (tmp_path / disk["path"] for disk in metadata["disks"])
    assert json.loads(qemu_img("info", "--output=json", system))["virtual-size"] == 40 * 2**30
    qemu_img("compare", system, tmp_path / "image")

    qemu_img("convert", "-O", "raw", seed, tmp_path / "seed.iso")
    iso, user_data = PyCdlib(), io.BytesIO()
    iso.open(str(tmp_path / "seed.iso"))
    iso.get_file_from_iso_fp(user_data, rr_path="/user-data")
    assert iso.pvd.volume_identifier.strip() == b"cidata"
    iso.close()
    assert user_data.getvalue().startswith(b"#cloud-config\n")
    assert [user["name"] for user in yaml.safe_load(user_data.getvalue())["users"]] == ["vagrant"]


@needs_qemu_img
def test_a_failed_making_leaves_no_box_and_keeps_the_download(site, box, tmp_path):
    site.publish("libvirt", "amd64", CONTENT)
    for _ in range(2):
        assert "not in qcow2 format" in box("libvirt", expect=1)
    assert list(tmp_path.rglob("*.box")) == []
    assert len(list(tmp_path.rglob("try-*"))) == 1
    assert [name for name, _ in site.requests].count("ubuntu-24.04-server-cloudimg-amd64.img") == 1


@needs_vagrant
def test_the_seed_has_vagrants_own_key():
    (key,) = Path("/usr/share").glob("rubygems-integration/all/gems/vagrant-*/keys/vagrant.pub")
    assert key.read_text().strip() in VAGRANT_KEYS


def test_virtualboxs_machine_attaches_the_disks_that_it_describes():
    """VirtualBox refuses the import otherwise."""
    machine = ElementTree.fromstring(describe_machine())
    described = [disk.get("{http://www.virtualbox.org/ovf/machine}uuid") for disk in machine.findall(".//{*}Disk")]
    assert len(set(described)) == 2
    assert [image.get("uuid") for image in machine.findall(".//{*}Image")] == [f"{{{uuid}}}" for uuid in described]


@pytest.mark.parametrize(
    ("system", "machine", "version", "architecture"),
    [
        ("Windows", "AMD64", "10.0.26100", "amd64"),
        ("Linux", "aarch64", "#1 SMP", "arm64"),
        ("Darwin", "x86_64", "root:xnu-8796.101.5~3/RELEASE_X86_64", "amd64"),
        ("Darwin", "x86_64", "root:xnu-8796.101.5~3/RELEASE_ARM64_T6000", "arm64"),
    ],
)
def test_the_processor_is_recognised(monkeypatch, system, machine, version, architecture):
    for name, value in {"system": system, "machine": machine, "version": version}.items():
        monkeypatch.setattr(platform, name, lambda value=value: value)
    assert this_architecture() == architecture
