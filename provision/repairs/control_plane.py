"""Repairs of etcd and the controllers."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace

from provision.diagnosis.case import Machine
from provision.facts.etcd import ETCD
from provision.model.change import Change
from provision.model.cluster_facts import ELECTED, LONG_LEASES
from provision.model.paths import STATIC_PODS
from provision.repairs import steps
from provision.repairs.repair import Site, repair


def set_flags(machine: Machine, pod: str, flags: Mapping[str, object]) -> Change:
    """The kubelet starts a static pod afresh when its file changes."""
    added = "".join(f"\\n\\1- --{name}={value}" for name, value in flags.items())
    expression = f"/^ *- --({'|'.join(flags)})=/d\ns|^( *)- {pod}$|&{added}|"
    summary = f"give {pod} {' '.join(f'--{name}={value}' for name, value in flags.items())}"
    return steps.edit(machine, [f"{STATIC_PODS}/{pod}.yaml"], expression, summary)


@repair("leader-election-lost", part_of_up=True)
def lengthen_leases(site: Site) -> Iterator[Change]:
    machine = site.machine
    for pod in ELECTED:
        if "leader-elect-lease-duration" not in machine.vitals.static_pods[pod].flags:
            yield replace(set_flags(machine, pod, LONG_LEASES), summary=f"give {pod} a lease of two minutes")
            if len(machine.vitals.etcd_members) == 1:  # Nobody else can lead, so the old lease need not run out.
                delete = ("delete", "lease", "-n", "kube-system", pod, "--ignore-not-found")
                yield steps.kubectl(site.case, *delete, summary=f"end the old lease of {pod}")


@repair("stale-etcd-member")
def remove_member(site: Site) -> Iterator[Change]:
    """etcd itself refuses a removal that would cost it its quorum."""
    member, lead = site.cause.subject, site.case.lead
    assert lead
    script = f"{ETCD}\netcd remove '{json.dumps({'ID': str(int(member.id))})}'"
    yield Change(script, f"remove the etcd member at {member.address}", on=lead.name)
