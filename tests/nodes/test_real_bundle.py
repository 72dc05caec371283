"""Calico and the add-ons, from a bundle alone."""

import shutil

import pytest
from running import hand_built, needs_manifests, proven
from test_bundle import INVENTORY, offline_with_a_bundle

pytestmark = pytest.mark.long


def test_calico_and_the_addons_are_built_and_rebuilt_with_no_network(tmp_path):
    needs_manifests("metrics-server")
    (tmp_path / "images").mkdir()
    for archive in (*hand_built("images").iterdir(), *hand_built("addon-images").iterdir()):
        shutil.copy2(archive, tmp_path / "images")
    text = INVENTORY.replace("bridge", "calico").replace("files: files", "files: files, images: images")
    text += "addons: [metrics-server, metallb, local-path]\n"
    with offline_with_a_bundle(tmp_path, text) as made, made.lab.without_mirror():
        for flags in ((), ("--rebuild", "--yes")):
            result = made.own.json("up", "--bundle", made.file, *flags, env=made.student)
            assert proven(result) and result["cluster"]["cni"] == "calico"
            assert {check["name"] for check in result["checks"]} >= {"metrics", "load-balancer", "storage"}
