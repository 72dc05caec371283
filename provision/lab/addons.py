"""The add-ons' part in a run: look before choosing them, see what removing one would lose, and prove them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from provision.addons import local_path, metallb
from provision.addons.running import running_addons
from provision.decide.addons import AddonChooser, upstream_objects
from provision.decide.cluster import Decision
from provision.facts.addons import answering, list_objects, observe_addons
from provision.facts.volumes import observe_volumes
from provision.lab.session import Session
from provision.model.addons import AddonFacts, AddonName
from provision.model.documents import Document, dig
from provision.model.errors import ClusterError, InputError
from provision.model.events import Note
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
    decision = AddonChooser(decision, wanted, snapshot, found, partial(answering, kubectl.shell)).decided()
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


def without_addons(kubectl: Kubectl, decision: Decision, names: list[AddonName], found: AddonFacts) -> Decision:
    cluster = decision.cluster
    retired = {name: Manifest(name, tuple(_to_delete(name, cluster))) for name in names}
    questions = [
        f"{name} is no longer in `addons`, so it is removed. {' '.join(losses)}"
        for name, manifest in retired.items()
        if (losses := [*_in_use(kubectl, name, found), *_in_its_namespace(kubectl, manifest)])
    ]
    addons = tuple(name for name in cluster.addons if name not in retired)
    cluster = replace(cluster, addons=addons, retired_addons=tuple(retired.values()))
    return replace(decision, cluster=cluster, losses=tuple(questions))


def _key(item: Document) -> tuple[str, str | None, str]:
    return item["kind"], item["metadata"].get("namespace"), item["metadata"]["name"]


def _to_delete(name: AddonName, cluster: ClusterSpec) -> Iterator[Document]:
    """What the user's manifests define stays, and so does a namespace that they use."""
    own = [item for manifest in cluster.manifests for item in manifest.objects]
    if name == "metallb" and (needing := [item for item in own if item["apiVersion"].startswith("metallb.io/")]):
        raise InputError(f"`manifests` has a {needing[0]['kind']}, which needs metallb in `addons`.")
    kept = {*map(_key, own), *(("Namespace", None, item["metadata"].get("namespace")) for item in own)}
    return (item for item in upstream_objects(name, cluster.kubernetes) if _key(item) not in kept)


def _in_use(kubectl: Kubectl, name: AddonName, found: AddonFacts) -> Iterator[str]:
    if name == "local-path" and (claims := [v.claim or v.name for v in observe_volumes(kubectl) if v.folder]):
        yield (
            f"Nothing will then look after the volumes of {', '.join(claims)}, "
            f"whose files stay in {local_path.FOLDER} on their nodes."
        )
    if name == "metallb":
        served = [item for item in list_objects(kubectl, "services") if dig(item, "status", "loadBalancer", "ingress")]
        if served:
            yield f"These Services lose their addresses: {', '.join('/'.join(map(str, _key(s)[1:])) for s in served)}."
        if found.has_other_pools:
            yield f"Your own address pools in {metallb.NAMESPACE} are deleted."


def _in_its_namespace(kubectl: Kubectl, addon: Manifest) -> Iterator[str]:
    known = set(map(_key, addon.objects))
    for namespace in (item["metadata"]["name"] for item in addon.objects if item["kind"] == "Namespace"):
        strangers = [
            f"{item['kind']} {item['metadata']['name']}"
            for item in list_objects(kubectl, _IN_A_NAMESPACE, f"--field-selector=metadata.namespace={namespace}")
            if _key(item) not in known
            and not item["metadata"].get("ownerReferences")
            and item["metadata"]["name"] not in _MADE_WHILE_IT_RUNS
        ]
        if strangers:
            yield f"The namespace {namespace} is deleted, and with it your {', '.join(strangers)}."
