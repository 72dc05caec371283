"""Cases that a container node cannot show, on recorded facts."""

from dataclasses import replace

from recorded import decision, snapshot

from provision.model.host_facts import Swap
from provision.tasks.node.host import configure_kernel, disable_swap, name_nodes
from provision.tasks.node.images import kubeadm_images

BARE, RUNNING = snapshot("bare"), snapshot("running")


def test_swap_is_turned_off_now_and_for_the_next_boot():
    fstab = "UUID=1 / ext4 defaults 0 1\n/swap.img\tnone\tswap\tsw\t0\t0\n#/old none swap sw 0 0\n"
    swap = Swap(("/swap.img",), {"dev-zram0.swap": "generated", "zramswap.service": "enabled"})
    off, edit, *units = disable_swap(replace(BARE.hosts["w1"], swap=swap, files={"/etc/fstab": fstab}))
    assert off.script == "swapoff --all"
    assert edit.stdin.endswith("\n" + fstab.replace("/swap.img", "# /swap.img"))
    assert [unit.script for unit in units] == [
        "systemctl mask -- dev-zram0.swap",
        "systemctl disable -- zramswap.service",
    ]


def test_a_module_is_loaded_only_when_its_feature_is_missing():
    host = RUNNING.hosts["w1"]
    assert list(configure_kernel(host)) == []
    load, switch_on = configure_kernel(replace(host, sysctls={"net.ipv4.ip_forward": "1"}))
    assert (load.script, switch_on.script.split()[0]) == ("modprobe br_netfilter", "sysctl")


def test_images_follow_an_overridden_registry(tmp_path):
    extra = "kubeadm: {ClusterConfiguration: {imageRepository: registry.test/k8s}}\n"
    images = kubeadm_images(decision(tmp_path, RUNNING, extra=extra).cluster, RUNNING)
    assert images["pause"] == "registry.test/k8s/pause:3.10.1"
    assert images["coredns"] == "registry.test/k8s/coredns:v1.12.1"


def test_cloud_inits_template_gets_the_nodes_below_its_header(tmp_path):
    files = {"/etc/cloud/templates/hosts.debian.tmpl": "## template:jinja\n127.0.1.1 {{hostname}}\n"}
    _, template = name_nodes(replace(BARE.hosts["w1"], files=files), decision(tmp_path, BARE, "cni: bridge").cluster)
    assert "\n## template:jinja\n# BEGIN provision" in template.stdin
