"""What a container cannot show: a kernel of its own, with swap, a clock and modules, at a twentieth of the speed."""

import time

import pytest
from running import eventually, proven, sandbox
from virtual_machine import BOOT_SECONDS, NAME, boot_id, booted, build_disks, in_place_of_the_node

pytestmark = [pytest.mark.long, pytest.mark.vm]

SWAP = "tail -n +2 /proc/swaps | cut -d ' ' -f 1"
# What is the VM's own, and a node might reach. The last is the count of packets that it has forwarded.
COMPUTER = f"""\
{SWAP}
cd /proc/sys; cat kernel/random/boot_id kernel/pid_max kernel/panic vm/overcommit_memory net/ipv4/ip_forward
grep -c ^vxlan /proc/modules || true
grep '^Ip: [0-9]' /proc/net/snmp | cut -d ' ' -f 7
"""
TRACES = "ip -brief link; ip route; ip netns; find /sys/fs/cgroup /var/lib -maxdepth 2 -name 'provision-*'"
# Prints a word for each that works.
FORBIDDEN = """\
exec 3>&1 >&2
mknod /dev/swap b $(cat /root/swap-device)
swapoff /dev/swap && echo swap >&3
date -s '+1 year' && echo clock >&3
insmod /root/vxlan.ko.xz && echo module >&3
sysctl -w kernel.pid_max=9999 && grep -qx 9999 /proc/sys/kernel/pid_max && echo sysctl >&3
true
"""
# These seem to work, but only on the node. $1 is an unused address beyond the VM.
CONTAINED = """\
sysctl -w kernel.panic=7 vm.overcommit_memory=1 net.ipv4.ip_forward=0
echo b > /proc/sysrq-trigger
ip route add $1 via $(ip -4 route show dev eth1 | sed 's#0/24.*#1#')
! ping -c 2 -W 2 $1
"""


@pytest.fixture(scope="module")
def disks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vm")
    with sandbox(folder, f"cluster: {{name: {NAME}, cni: bridge}}\ncontrol_planes: [cp1]\n") as lab:
        machines = in_place_of_the_node(lab)
        build_disks(folder, machines)
        yield folder, machines
        (folder / "disk").unlink()


@pytest.fixture(scope="class")
def vm(disks):
    with booted(*disks) as machines:
        yield machines


def is_on_time(vm):
    return abs(int(vm.sh("cp1", "date +%s")) - time.time()) < 60


class TestACluster:
    def test_up_succeeds_with_default_timeouts(self, vm):
        assert vm.sh("cp1", SWAP) == "/dev/vdb"
        vm.sh("cp1", "test -e /sys/fs/cgroup/cgroup.controllers")
        assert not vm.attempt("cp1", "grep -E '^(br_netfilter|overlay) ' /proc/modules").ok
        assert proven(vm.json("up", timeout=3600))
        vm.sh("cp1", "grep -q lease-duration=120s /etc/kubernetes/manifests/kube-scheduler.yaml")
        assert vm.sh("cp1", SWAP) == ""

    def test_it_survives_a_reboot(self, vm):
        before = boot_id(vm)
        vm.sh("cp1", "systemd-run --on-active=2 systemctl reboot")
        eventually(lambda: boot_id(vm) not in (None, before), BOOT_SECONDS)
        assert vm.sh("cp1", SWAP) == ""
        result = vm.json("up")
        assert proven(result)
        assert result["changes"] == []

    def test_a_playbook_loads_a_module_and_unloads_it(self, vm, tmp_path):
        for state, is_loaded in (("present", True), ("absent", False)):
            task = f"modprobe: name=dummy state={state} persistent={state}"
            (tmp_path / "play.yml").write_text(f"- {{hosts: cp1, tasks: [{task}]}}")
            assert [vm.json(f"run {tmp_path / 'play.yml'}")["changed"] for _ in range(2)] == [2, 0]
            for look in ("grep '^dummy ' /proc/modules", "grep -x dummy /etc/modules-load.d/dummy.conf"):
                assert vm.attempt("cp1", look).ok == is_loaded

    def test_doctor_cures_swap_and_a_wrong_clock(self, vm):
        vm.json("break", "swap-on", "--yes")
        assert vm.sh("cp1", SWAP)
        self.cured(vm, "swap-on")
        assert vm.sh("cp1", SWAP) == ""

        vm.json("break", "clock-skew", "--yes")
        assert not is_on_time(vm)
        self.cured(vm, "clock-skew")
        assert is_on_time(vm)

    @staticmethod
    def cured(vm, code):
        result = vm.json("doctor", "--fix", "--yes")
        assert proven(result)
        assert code in {finding["code"] for finding in result["repaired"]}
        assert [finding for finding in result["findings"] if finding["severity"] == "error"] == []


class TestTheSandboxInside:
    def test_a_node_cannot_reach_the_computer_that_runs_it(self, vm):
        """Here the computer is the VM, so the node can really try."""
        vm.put("cp1", "/root/inner.yml", b"machines: sandbox\ncluster: {name: inner}\ncontrol_planes: [n1]\n")
        vm.put("cp1", "/root/forbidden", FORBIDDEN.encode())
        vm.put("cp1", "/root/contained", CONTAINED.encode())
        vm.sh(
            "cp1",
            "modprobe -a br_netfilter udp_tunnel ip6_udp_tunnel; sysctl -w net.ipv4.ip_forward=1\n"
            "cd /root; cp $(modinfo -n vxlan) .; stat -c '%Hr %Lr' /dev/vdb > swap-device",
        )
        before, no_traces = vm.sh("cp1", COMPUTER), vm.sh("cp1", TRACES)
        on_the_node, beyond = "provision exec /root/inner.yml n1 --", vm.address("cp1").rpartition(".")[0] + ".254"

        vm.sh("cp1", "provision sandbox up /root/inner.yml")
        files = "tar -cC /root forbidden contained swap-device vxlan.ko.xz"
        assert vm.sh("cp1", f"{files} | {on_the_node} 'tar -xC /root && sh /root/forbidden'") == ""
        vm.sh("cp1", f"{on_the_node} sh -e /root/contained {beyond}")
        vm.sh("cp1", "provision sandbox reboot /root/inner.yml")
        assert vm.sh("cp1", COMPUTER) == before
        assert is_on_time(vm)

        assert vm.sh("cp1", TRACES) != no_traces
        vm.sh("cp1", "provision sandbox down /root/inner.yml")
        assert vm.sh("cp1", TRACES) == no_traces
        assert vm.sh("cp1", "sh /root/forbidden").split() == ["swap", "clock", "module", "sysctl"]  # Unfenced, they do.
