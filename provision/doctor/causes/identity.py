"""Which machine is which node, and of which cluster."""

import shlex
from collections.abc import Iterator

from provision.doctor import steps
from provision.doctor.case import Case, Machine
from provision.doctor.cause import FaultStep, Layer, RepairContext, Sighting, cluster_cause, host_cause
from provision.model.change import Change, backup_script

_PIN_THE_NAME = "Pin the name under which the node joined, with the kubelet's --hostname-override."


@cluster_cause(
    "previous-install-leftovers",
    Layer.HOST,
    "`provision up` saves and resets that host, with your consent, and joins it. By hand: kubeadm reset.",
    explains=("kubelet-cannot-reach-api", "service-not-enabled", "stale-kubeconfig", "kubelet-client-cert-expired"),
)
def previous_install(case: Case) -> Iterator[Sighting]:
    """A host holds another cluster's files, or half of a kubeadm run. kubeadm refuses to init or join over them."""
    ours = case.lead.vitals.authority if case.lead else ""
    for machine in case.machines.values():
        kubernetes, theirs = machine.facts.kubernetes, machine.vitals.authority
        if ours and theirs and theirs != ours:
            evidence = [f"its CA is {theirs}, and the control plane's is {ours}"]
            yield Sighting("it belongs to another cluster, or an earlier one", evidence, host=machine.name)
        elif not machine.is_member and (kubernetes.has_files or kubernetes.has_etcd_data):
            places = {"/etc/kubernetes": kubernetes.has_files, "/var/lib/etcd": kubernetes.has_etcd_data}
            left = [place for place, has_files in places.items() if has_files]
            evidence = [f"there are files in {' and '.join(left)}, and no kubelet.conf"]
            yield Sighting("an earlier kubeadm run left its files", evidence, host=machine.name)


@cluster_cause("duplicate-hostname", Layer.HOST, _PIN_THE_NAME, explains=("hostname-changed",), permanent=True)
def duplicate_hostname(case: Case) -> Iterator[Sighting]:
    """Two machines go by one name, as clones do. Only one of them can be that node."""
    machines = list(case.machines.values())
    for position, machine in enumerate(machines):
        name = machine.kubelet_name
        twins = [other for other in machines if other is not machine and other.kubelet_name == name]
        owner = next((other for other in twins if other.is_member and other.node_name == name), None)
        if owner is None:
            continue
        summary, evidence = f"it has the name of {owner.name}", [f"both call themselves {name}"]
        if not machine.is_member:
            advice = "Join it with a --node-name of its own, as `provision up` does."
            yield Sighting(summary, evidence, "warning", advice=advice, host=machine.name)
        elif machine.node_name != name:
            yield Sighting(summary, [*evidence, f"it joined as {machine.node_name}"], host=machine.name)
        elif machines.index(owner) < position:
            advice = "Run kubeadm reset on the copy, and join it under another name. Do not delete the Node."
            yield Sighting(summary, [*evidence, "both hold that node's certificate"], advice=advice, host=machine.name)


@duplicate_hostname.fault(on="worker")
def plant_duplicate_hostname(machine: Machine) -> Iterator[FaultStep]:
    """Give a worker the control plane's name."""
    assert machine.case.lead
    yield steps.drop_kubelet_flag(machine, "hostname-override")
    yield f"hostname {shlex.quote(machine.case.lead.node_name)}; systemctl restart kubelet"


@host_cause("hostname-changed", Layer.HOST, _PIN_THE_NAME, permanent=True)
def hostname_changed(machine: Machine) -> Iterator[Sighting]:
    """The kubelet takes its node's name from the host name. Its certificate is for the old one, so it is refused."""
    if machine.kubelet_name != machine.node_name:
        evidence = [f"its certificate is for system:node:{machine.node_name}", *machine.said("is forbidden")]
        summary = f"it joined as {machine.node_name}, and now calls itself {machine.kubelet_name}"
        if "hostname-override" in machine.vitals.kubelet.settings:
            summary += f" ({machine.kubelet_setting('hostname-override')})"
        yield Sighting(summary, evidence)


@hostname_changed.repair(part_of_up=True)
@duplicate_hostname.repair(part_of_up=True)
def pin_node_name(context: RepairContext) -> Iterator[Change]:
    yield steps.set_kubelet_flag(context.machine, "hostname-override", context.machine.node_name)
    yield steps.restart(context.machine, "kubelet")


@hostname_changed.fault()
def plant_hostname_changed(machine: Machine) -> Iterator[FaultStep]:
    """Rename the machine."""
    yield steps.drop_kubelet_flag(machine, "hostname-override")
    yield "hostname renamed-$$; systemctl restart kubelet"


@cluster_cause("duplicate-machine-id", Layer.HOST, "Give the copy a machine id of its own, then reboot it.")
def duplicate_machine_id(case: Case) -> Iterator[Sighting]:
    """Clones of one image share /etc/machine-id. DHCP servers tell machines apart by it, so they get one address."""
    first: dict[str, Machine] = {}
    for machine in case.machines.values():
        twin = first.setdefault(machine.vitals.kernel.machine_id, machine)
        if twin is not machine and machine.vitals.kernel.machine_id:
            leased = {a.ip for link in machine.facts.links.values() if link.dhcp for a in link.addresses}
            # Under NAT every machine has the same lease, which harms nothing while each has another address.
            collided = [] if machine.lab_address else sorted(leased & twin.addresses)
            evidence = ["/etc/machine-id is the same on both", *(f"DHCP gave both {ip}" for ip in collided)]
            summary = f"it has the machine id of {twin.name}"
            yield Sighting(summary, evidence, "error" if collided else "warning", host=machine.name)


@duplicate_machine_id.repair()
def new_machine_id(context: RepairContext) -> Iterator[Change]:
    script = (
        f"{backup_script('/etc/machine-id')}\ntr -d - < /proc/sys/kernel/random/uuid > /etc/machine-id\n"
        "systemctl restart systemd-journald"  # It files the journal under the id.
    )
    yield Change(script, "make a new machine id", note=f"{context.machine.name} asks DHCP anew when you reboot it.")


@duplicate_machine_id.fault(on="worker")
def plant_duplicate_machine_id(machine: Machine) -> Iterator[FaultStep]:
    """Give a worker and the control plane one machine id."""
    script = (
        f"{backup_script('/etc/machine-id')}\necho {'c10e' * 8} > /etc/machine-id; systemctl restart systemd-journald"
    )
    yield script
    yield steps.on_the_api(machine.case, script, "")
