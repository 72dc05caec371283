"""Move a control plane to another address, and the cluster with it."""

import re
from collections.abc import Iterator
from ipaddress import IPv4Address

from provision.cni import bridge
from provision.diagnosis.case import Machine
from provision.facts.etcd import ETCD
from provision.model.change import Change
from provision.model.paths import KUBELET_CONF
from provision.repairs import steps
from provision.repairs.credentials import with_kubeadm_config
from provision.repairs.repair import Site, repair

_REISSUE = """\
cd /etc/kubernetes/pki
rm apiserver.crt apiserver.key; kubeadm init phase certs apiserver --config $config
for name in server peer; do
    [ ! -e etcd/ca.key ] || { rm etcd/$name.crt etcd/$name.key; kubeadm init phase certs etcd-$name --config $config; }
done"""
_CONFIG_MAPS = (("kube-system", "kube-proxy"), ("kube-system", "kubeadm-config"), ("kube-public", "cluster-info"))


def _replacing(old: IPv4Address, new: IPv4Address) -> str:
    return rf"s/\b{re.escape(str(old))}\b/{new}/g"


def move_files(plane: Machine, old: IPv4Address, new: IPv4Address) -> Iterator[Change]:
    """Under NAT the old address is each worker's own too, so there only what means the control plane is changed."""
    summary, facts = f"replace {old} with {new}", plane.facts
    yield with_kubeadm_config(plane, _REISSUE, f"reissue the certificates for {new}", new)
    own = [path for path in (*facts.files, *facts.digests) if re.match(r"/etc/kubernetes/.*\.(yaml|conf)$", path)]
    kubeconfigs = [path for path in plane.vitals.kubeconfigs if path.endswith("/.kube/config")]
    paths = dict.fromkeys([*own, *kubeconfigs, *plane.vitals.files, "/etc/hosts"])
    yield steps.edit(plane, paths, _replacing(old, new), f"{summary} in kubeadm's files")
    yield steps.restart_static_pods(plane)
    for machine in (machine for machine in plane.case.members if machine is not plane):
        hosts = [] if old in machine.addresses else ["/etc/hosts"]
        yield steps.edit(machine, [KUBELET_CONF, bridge.PROGRAM, *hosts], _replacing(old, new), summary)
        yield steps.restart(machine, "kubelet", *[bridge.SERVICE] * machine.facts.service(bridge.SERVICE).active)


def move_config_maps(plane: Machine, old: IPv4Address, new: IPv4Address) -> Iterator[Change]:
    for namespace, name in _CONFIG_MAPS:
        summary = f"replace {old} with {new} in the ConfigMap {name}"
        yield steps.edit_config_map(plane.case, namespace, name, _replacing(old, new), summary)


@repair("control-plane-ip-changed", "apiserver-advertises-nat")
def move_control_plane(site: Site) -> Iterator[Change]:
    machine, case, plane = site.machine, site.case, site.machine.facts.kubernetes.control_plane
    new = machine.lab_address
    if not (plane and plane.address and new):
        return
    yield from move_files(machine, plane.address, new)
    yield steps.on_the_api(case, steps.WAIT_FOR_THE_API, "wait for the API server")
    yield from move_config_maps(machine, plane.address, new)
    if plane.has_local_etcd:
        member = """$(etcd list {} | sed 's/.*"members":\\[{"ID":"\\([0-9]*\\)".*/\\1/')"""
        update = f'{{\\"ID\\": \\"{member}\\", \\"peerURLs\\": [\\"https://{new}:2380\\"]}}'
        is_alone = '[ "$(etcd list {} | grep -o peerURLs | wc -l)" = 1 ]'
        yield Change(f'{ETCD}\n{is_alone}\netcd update "{update}"', "tell etcd its new address")
    # These read the API server's address, or their node's, only when they start.
    query = f"k get node {machine.node_name} -o jsonpath={{.status.addresses}} | grep -qF '\"{new}\"'"
    selector = "k8s-app in (kube-proxy, calico-node, kube-dns)"
    script = (
        f"{steps.until(query, 300, 'the node to announce its new address')}\n"
        f"k delete pod -A --wait=false -l '{selector}'\nk delete pod -A --wait=false -l app=flannel"
    )
    yield steps.on_the_api(case, script, "restart kube-proxy, CoreDNS and the pod network")
