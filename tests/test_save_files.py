"""An exported save is checked whole before any machine is touched, and takes the place of no other file."""

import zipfile
from datetime import UTC, datetime

import pytest

from provision import InputError, Lab
from provision.lab.save_file import ExportIndex
from provision.model.records import Save, SavedNode

NODE = SavedNode(node_ip=None, kubelet="1.34.3", etcd_directory=None)
SAVE = Save(
    name="a",
    kind="named",
    number=1,
    created=datetime.now(UTC),
    kubernetes=None,
    cni=None,
    authority=None,
    nodes={"other": NODE},
)


@pytest.fixture
def lab(write, no_network):
    return Lab.load(write("control_planes: {cp1: 127.0.0.1}", "inventory.yml"))


@pytest.fixture
def file(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.save", "w") as archive:
        archive.writestr("export.json", ExportIndex(save=SAVE).text)
        archive.writestr("nodes/other.tar", "its part")
    return tmp_path / "a.save"


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-30],
        lambda data: data.replace(b"its part", b"its Part"),
        lambda data: data.replace(b"nodes/", b"nodez/"),
    ],
)
def test_a_damaged_file_is_refused(lab, file, damage):
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(InputError, match="damaged"):
        lab.restore(file, yes=True)


def test_a_file_of_other_hosts_is_refused(lab, file):
    with pytest.raises(InputError, match="Its members are other, and the inventory's are cp1"):
        lab.restore(file, yes=True)


def test_an_export_replaces_no_other_kind_of_file(lab, tmp_path):
    with pytest.raises(InputError, match="not an exported save"):
        lab.export_save("a", tmp_path / "inventory.yml", yes=True)
