"""The cluster as it is, in the form that tasks take."""

from provision.doctor.case import Case
from provision.doctor.cause import OutOfReachError
from provision.inventory.settings import Inventory
from provision.model.hosts import Role
from provision.model.spec import ClusterSpec, NodeSpec


def spec_of(case: Case, inventory: Inventory) -> ClusterSpec:
    plane = case.control_plane
    if not (plane and plane.version and plane.service_cidr and case.pod_ranges):
        raise OutOfReachError("the cluster's ranges are not known")
    nodes = tuple(
        NodeSpec(machine.name, machine.node_name, role, address.ip, address.network, link.mtu)
        for machine in sorted(case.members, key=lambda machine: machine is not case.lead)
        for role in [Role.CONTROL_PLANE if machine.is_control_plane else Role.WORKER]
        if (link := machine.lab_link)
        for address in link.addresses
        if address.ip == machine.lab_address
    )
    ipip = any(pool.modes["ipipMode"] != "Never" for pool in case.details.calico_pools)
    return ClusterSpec(
        name=inventory.cluster.name,
        kubernetes=plane.version,
        suitable_kubernetes=plane.version,
        cni=case.cni,
        encapsulation=("ipip" if ipip else "vxlan") if case.cni == "calico" else None,
        pod_cidr=case.pod_ranges[0],
        service_cidr=plane.service_cidr,
        nodes=nodes,
        mirrors=inventory.mirrors,
        proxy=inventory.proxy,
        kubeadm={"InitConfiguration": {"localAPIEndpoint": {"bindPort": plane.port}}},
    )
