"""Faults of a machine, its runtime and its kubelet."""

import shlex
from collections.abc import Iterator
from ipaddress import IPv4Address

from provision.diagnosis.case import Machine
from provision.faults.fault import Step, fault, written
from provision.model.change import backup_script
from provision.model.paths import BOOTSTRAP_CONF, CONTAINERD_CONFIG, KUBELET_CERTIFICATE, KUBELET_CONF
from provision.repairs import steps
from provision.repairs.repair import OutOfReachError


def wait_for_node(machine: Machine, field: str, text: str) -> Step:
    query = f"k get node {machine.node_name} -o jsonpath={{{field}}} | grep -q {shlex.quote(text)}"
    return steps.on_the_api(machine.case, steps.until(query, 90, "the fault to show"), "wait")


def new_pod(machine: Machine) -> Iterator[Step]:
    """Many faults show only when a pod starts."""
    yield from steps.recreate(machine.case, machine.pods_where(lambda pod: pod.labels.get("k8s-app") == "kube-dns"))


def _edit_containerd(machine: Machine, expression: str) -> Iterator[Step]:
    if machine.vitals.runtime != "containerd":
        raise OutOfReachError("it needs containerd")
    # Written out in full, every setting is there to be edited.
    dump = f"containerd config dump | sed -E {shlex.quote(expression)} | grep -v '^imports'"
    yield f'{backup_script(CONTAINERD_CONFIG)}\nnew=$({dump}); echo "$new" > {CONTAINERD_CONFIG}'
    yield steps.restart(machine, "containerd")


@fault("swap-on", shares_kernel=True)
def swap_on(machine: Machine) -> Iterator[Step]:
    """Turn swap on."""
    yield "dd if=/dev/zero of=/exercise.swap bs=1M count=64; chmod 600 /exercise.swap; mkswap /exercise.swap"
    yield "swapon /exercise.swap; systemctl restart kubelet"


@fault("clock-skew", shares_kernel=True)
def clock_skew(machine: Machine) -> Iterator[Step]:
    """Set the clock back by more than a year."""
    yield "timedatectl set-ntp false || true; date -s '-400 days'; systemctl restart kubelet"


@fault("inotify-exhausted", shares_kernel=True)
def inotify_exhausted(machine: Machine) -> Iterator[Step]:
    """Allow one inotify instance."""
    yield "sysctl -w fs.inotify.max_user_instances=1; systemctl restart kubelet"


@fault("kernel-module-missing", shares_kernel=True, cni=("flannel",))
def kernel_module_missing(machine: Machine) -> Iterator[Step]:
    """Unload vxlan, and forbid it in /etc/modprobe.d."""
    yield "ip link delete flannel.1; rmmod vxlan; echo 'install vxlan /bin/false' > /etc/modprobe.d/exercise.conf"
    yield from steps.recreate(machine.case, steps.agent_pods(machine))


@fault("ip-forward-off")
def ip_forward_off(machine: Machine) -> Iterator[Step]:
    """Turn forwarding off, as a hardening guide does."""
    yield "echo 'net.ipv4.ip_forward = 0' | tee /etc/sysctl.d/zz-hardening.conf | sysctl --load=-"


@fault("br-netfilter-missing", cni=("flannel", "bridge"))
def br_netfilter_missing(machine: Machine) -> Iterator[Step]:
    """Let bridged traffic bypass iptables."""
    yield "sysctl -w net.bridge.bridge-nf-call-iptables=0"


@fault("disk-pressure", on="worker")
def disk_pressure(machine: Machine) -> Iterator[Step]:
    """Make the kubelet want 99% of the disk free. Nothing is filled, but its pods are evicted."""
    yield steps.set_kubelet_setting(machine, "evictionHard", '{nodefs.available: "99.9%"}')
    yield steps.restart(machine, "kubelet")
    yield wait_for_node(machine, ".status.conditions", "KubeletHasDiskPressure")


@fault("hostname-changed")
def hostname_changed(machine: Machine) -> Iterator[Step]:
    """Rename the machine."""
    yield steps.drop_kubelet_flag(machine, "hostname-override")
    yield "hostname renamed-$$; systemctl restart kubelet"


@fault("duplicate-hostname", on="worker")
def duplicate_hostname(machine: Machine) -> Iterator[Step]:
    """Give a worker the control plane's name."""
    assert machine.case.lead
    yield steps.drop_kubelet_flag(machine, "hostname-override")
    yield f"hostname {shlex.quote(machine.case.lead.node_name)}; systemctl restart kubelet"


@fault("duplicate-machine-id", on="worker")
def duplicate_machine_id(machine: Machine) -> Iterator[Step]:
    """Give a worker and the control plane one machine id."""
    script = (
        f"{backup_script('/etc/machine-id')}\necho {'c10e' * 8} > /etc/machine-id; systemctl restart systemd-journald"
    )
    yield script
    yield steps.on_the_api(machine.case, script, "")


@fault("node-ip-is-nat", nodes=2)
def node_ip_is_nat(machine: Machine) -> Iterator[Step]:
    """Make the kubelet announce the NAT address."""
    address = nat_address(machine)
    yield steps.set_kubelet_flag(machine, "node-ip", address)
    yield steps.restart(machine, "kubelet")
    yield wait_for_node(machine, ".status.addresses", f'"{address}"')


def nat_address(machine: Machine) -> IPv4Address:
    if shared := sorted(machine.addresses & machine.case.shared_addresses):
        return shared[0]
    raise OutOfReachError("it needs machines that share a NAT address, as Vagrant's do")


@fault("service-not-enabled")
def service_not_enabled(machine: Machine) -> Iterator[Step]:
    """Stop and disable the kubelet."""
    yield "systemctl disable --now kubelet"


@fault("containerd-cri-disabled")
def containerd_cri_disabled(machine: Machine) -> Iterator[Step]:
    """Put the config of Docker's package in place of containerd's."""
    yield from _edit_containerd(machine, '1c disabled_plugins = ["cri"]\nd')


@fault("cgroup-driver-mismatch")
def cgroup_driver_mismatch(machine: Machine) -> Iterator[Step]:
    """Switch containerd's cgroup driver."""
    containerd, kubelet = machine.facts.programs.get("containerd"), machine.facts.programs.get("kubelet")
    if containerd and kubelet and containerd.major >= 2 and kubelet.series >= (1, 31):
        raise OutOfReachError("this kubelet takes its driver from containerd 2, so the two cannot differ")
    yield from _edit_containerd(machine, "s/SystemdCgroup = true/SystemdCgroup = false/")


@fault("cni-bin-dir-mismatch")
def cni_bin_dir_mismatch(machine: Machine) -> Iterator[Step]:
    """Make containerd look for CNI plugins in the wrong place."""
    yield from _edit_containerd(machine, "s#/opt/cni/bin#/usr/local/lib/cni#")
    yield from new_pod(machine)


@fault("sandbox-image-unpullable")
def sandbox_image_unpullable(machine: Machine) -> Iterator[Step]:
    """Give containerd a pause image that does not exist."""
    yield from _edit_containerd(machine, r"s#[a-z0-9./-]*/pause:#registry.invalid/pause:#")
    yield from steps.recreate(machine.case, machine.pods_where(lambda pod: pod.workload == "daemonset/kube-proxy"))
    yield steps.until(
        "journalctl -u kubelet --since -1min | grep -q 'sandbox image.*registry.invalid'", 90, "a pod to fail"
    )


@fault("proxy-captures-cluster-traffic")
def proxy_captures(machine: Machine) -> Iterator[Step]:
    """Give the kubelet a proxy, and no NO_PROXY."""
    folder = "/etc/systemd/system/kubelet.service.d"
    yield written(f"{folder}/http-proxy.conf", "[Service]\nEnvironment=HTTPS_PROXY=http://127.0.0.1:3128")
    yield f"rm -f {folder}/zz-provision-no-proxy.conf"
    yield steps.restart(machine, "kubelet")


@fault("kubelet-flag-removed")
def kubelet_flag_removed(machine: Machine) -> Iterator[Step]:
    """Start the kubelet with a flag from before 1.24."""
    yield steps.set_kubelet_flag(machine, "network-plugin", "cni")
    yield steps.restart(machine, "kubelet")


@fault("port-held-by-other-process")
def port_held(machine: Machine) -> Iterator[Step]:
    """Let another service take the kubelet's port."""
    yield (
        "systemctl stop kubelet\n"
        "systemd-run --collect --unit=legacy-agent systemd-socket-activate --listen=10250 sleep infinity\n"
        f"{steps.until('ss -Hltn sport = 10250 | grep -q .', 20, 'the listener')}\nsystemctl start kubelet"
    )


@fault("join-token-expired", on="worker")
def join_token_expired(machine: Machine) -> Iterator[Step]:
    """Leave a worker in the middle of a join, with a token that the cluster does not have."""
    token = "0ld0ld.$(od -An -tx8 -N8 /dev/urandom | tr -d ' ')"
    yield (
        f"{backup_script(KUBELET_CONF)}\n{backup_script(KUBELET_CERTIFICATE)}\numask 077\n"
        f'sed -E "/client-key/d; s/client-certificate.*/token: {token}/" {KUBELET_CONF} > {BOOTSTRAP_CONF}\n'
        f"rm {KUBELET_CONF} {KUBELET_CERTIFICATE}; systemctl restart kubelet"
    )
