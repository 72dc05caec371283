"""The add-ons' part in a run: look before choosing them, see what removing one would lose, and prove them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from provision.addons import ADDONS, observe_addons, running_addons
from provision.addons.base import AddonFacts
from provision.decide.addons import AddonChooser
from provision.decide.cluster import Decision
from provision.facts.networking import addresses_in_use
from provision.lab.session import Session
from provision.model.documents import Document
from provision.model.errors import ClusterError, InputError
from provision.model.objects import api_group, defined_kinds, identity
from provision.model.result import Note
from provision.model.snapshot import Snapshot
from provision.model.spec import ClusterSpec, Manifest
from provision.remote.kubectl import Kubectl
from provision.verify.addons import check_addons

_IN_A_NAMESPACE = "pods,services,deployments,daemonsets,statefulsets,jobs,cronjobs,configmaps,secrets,pvc"
_MADE_WHILE_IT_RUNS = ("kube-root-ca.crt", "memberlist")


def with_addons(session: Session, snapshot: Snapshot, decision: Decision, *, retire: bool) -> Decision:
    wanted, kubectl = session.inventory.addons, session.observer.kubectl
    worth_asking = snapshot.cluster and (wanted or running_addons(snapshot))
    found = observe_addons(kubectl) if worth_asking else AddonFacts()
    decision = AddonChooser(decision, wanted, snapshot, found, partial(addresses_in_use, kubectl.shell)).decided()
    listed = {*(wanted or ()), *decision.cluster.addon_manifests}
    unlisted = [name for name in found.ours if name not in listed]
    if not (unlisted and retire) or decision.cluster.first_control_plane.joining:
        return decision
    if wanted is None:
        note = Note(f"With no `addons` key, the cluster keeps {', '.join(unlisted)}. `addons: []` removes them all.")
        return replace(decision, notes=(*decision.notes, note))
    return without_addons(kubectl, decision, unlisted, found)


def prove_addons(session: Session, seconds: float) -> None:
    """Use each add-on that provision installed, once the cluster itself is proven."""
    snapshot, kubectl, reporter = session.observer.snapshot(), session.observer.kubectl, session.reporter
    if not (snapshot.cluster and running_addons(snapshot) and (found := observe_addons(kubectl)).ours):
        return
    with reporter.step("Try the add-ons"):
        nodes = [node.name for node in snapshot.cluster.nodes.values() if node.ready]
        checks = check_addons(kubectl, found, nodes, seconds, reporter)
        reporter.record(checks=(*reporter.result.checks, *checks))
        if failed := [check.detail for check in checks if not check.ok]:
            raise ClusterError("An add-on does not work: " + "\n".join(failed))


def without_addons(kubectl: Kubectl, decision: Decision, names: list[str], found: AddonFacts) -> Decision:
    cluster = decision.cluster
    retired = {name: Manifest(name, tuple(_to_delete(name, cluster, found))) for name in names}
    questions = [
        f"{name} is no longer in `addons`, so it is removed. {' '.join(losses)}"
        for name, manifest in retired.items()
        if (
            losses := [
                *ADDONS[name].losses(kubectl, found.objects.get(name, ())),
                *_in_its_namespace(kubectl, manifest),
            ]
        )
    ]
    addons = tuple(name for name in cluster.addons if name not in retired)
    cluster = replace(cluster, addons=addons, retired_addons=tuple(retired.values()))
    return replace(decision, cluster=cluster, losses=tuple(questions))


def _to_delete(name: str, cluster: ClusterSpec, found: AddonFacts) -> Iterator[Document]:
    """What the user's manifests define stays, and so does a namespace that they use."""
    own = [item for manifest in cluster.manifests for item in manifest.objects]
    objects = ADDONS[name].objects_to_remove(cluster.kubernetes, found.objects.get(name, ()))
    if needing := [item for item in own if (api_group(item), item["kind"]) in defined_kinds(objects)]:
        raise InputError(f"`manifests` has a {needing[0]['kind']}, which needs {name} in `addons`.")
    kept, used = set(map(identity, own)), {item["metadata"].get("namespace") for item in own}
    for item in objects:
        if identity(item) not in kept and not (item["kind"] == "Namespace" and item["metadata"]["name"] in used):
            yield item


def _in_its_namespace(kubectl: Kubectl, addon: Manifest) -> Iterator[str]:
    known = set(map(identity, addon.objects))
    for namespace in (item["metadata"]["name"] for item in addon.objects if item["kind"] == "Namespace"):
        strangers = [
            f"{item['kind']} {item['metadata']['name']}"
            for item in kubectl.objects(_IN_A_NAMESPACE, f"--field-selector=metadata.namespace={namespace}")
            if identity(item) not in known
            and not item["metadata"].get("ownerReferences")
            and item["metadata"]["name"] not in _MADE_WHILE_IT_RUNS
        ]
        if strangers:
            yield f"The namespace {namespace} is deleted, and with it your {', '.join(strangers)}."
