"""The inventory's `addons` and `manifests`: apply them in order, and wait until what they made can be used."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from provision.addons.base import ADDON_LABEL
from provision.engine.task import task
from provision.model.change import API_IS_STARTING, Apply, Change, Wait
from provision.model.documents import Document, dig
from provision.model.objects import WORKLOADS, api_group, defined_kinds, identity
from provision.model.paths import KUBECTL
from provision.model.snapshot import Snapshot
from provision.model.spec import ClusterSpec, Manifest

WEBHOOKS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
_KUBECTL = f"{KUBECTL} --request-timeout=30s"
# For each pod that is not ready: its name, and what keeps it.
_POD_TROUBLE = (
    '{range .items[*]}{.metadata.name}{": "}{.status.conditions[?(@.reason=="Unschedulable")].message}'
    "{.status.initContainerStatuses[*].state.waiting['reason','message']}"
    "{.status.containerStatuses[*].state.waiting['reason','message']}"
    '{"\\n"}{end}'
)
# A webhook comes last, since it would be asked about the rest before its pod runs.
_ORDER = {"Namespace": -1, **dict.fromkeys(WEBHOOKS, 1)}
# Webhooks go while their pods still answer. The Deployment goes late: its label lets a removal that was cut off resume.
_REMOVAL_ORDER = {**dict.fromkeys((*WEBHOOKS, "APIService"), -1), "Deployment": 1, "Namespace": 2}


def definitions_ready(objects: Sequence[Document], on: str) -> Iterator[Wait]:
    if names := [identity(item)[2] for item in objects if item["kind"] == "CustomResourceDefinition"]:
        why = "The API server takes a moment to serve a new kind of object."
        yield _condition("Established", [f"crd/{name}" for name in names], "the new kinds of object", on, why)


def webhooks_ready(objects: Sequence[Document], on: str) -> Iterator[Wait]:
    """Only those whose Service is in the same manifest: a later one may bring the others'."""
    present = set(map(identity, objects))
    for configuration in (item for item in objects if item["kind"] in WEBHOOKS):
        kind, _, name = identity(configuration)
        given = (dig(hook, "clientConfig", "service", default={}) for hook in configuration.get("webhooks") or ())
        for namespace, service in dict.fromkeys((entry.get("namespace"), entry.get("name")) for entry in given):
            if ("Service", namespace, service) in present:
                slices = ["-n", namespace, "endpointslices", "-l", f"kubernetes.io/service-name={service}"]
                has_pod = f"{_get(slices, '{..conditions.ready}')} | grep -q true"
                has_authority = f"{_get([kind.lower(), name], '{..caBundle}')} | grep -q ."
                yield Wait(
                    f"{has_pod} || {_fail(f'the Service {service} has no ready pod', namespace)}\n"
                    f"{has_authority} || {_fail('nothing has given it a caBundle')}",
                    f"the webhook {name}",
                    on=on,
                    by_hand=_until(f"{has_pod} &&\n    {has_authority}"),
                    why="Until its webhook answers, the API server refuses the objects that it checks.",
                )


def running(objects: Iterable[Document], on: str) -> Iterator[Wait]:
    why = "What comes next may need it, so wait until it runs."
    for item in objects:
        kind, namespace, name = identity(item)
        spec, what = dig(item, "spec", default={}), f"the {kind} {name}"
        if kind == "APIService":
            yield _condition("Available", [f"apiservice/{name}"], what, on, why)
        elif kind in WORKLOADS and _rolls_out(item):
            status = shlex.join(["-n", namespace, "rollout", "status", f"{kind.lower()}/{name}"])
            script = (
                f"said=$({_KUBECTL} {status} --watch=false)\n"
                'echo "$said" | grep -qE "successfully rolled out|roll ?out complete|rolling update complete" ||\n'
                f"""    {{ echo "$said"; {_trouble(namespace, name)}; exit 1; }}"""
            )
            yield Wait(script, what, on=on, by_hand=f"kubectl {status} --timeout=10m", why=why)
        elif kind == "Job" and item["apiVersion"] == "batch/v1" and not spec.get("suspend"):
            # One that has gone has deleted itself.
            state = _get(["-n", namespace, "job", name, "--ignore-not-found"], "{.kind} {.status.conditions[*].type}")
            done = f'state=$({state}) && case $state in "" | *Complete*) ;; *) false ;; esac'
            script = f"""{done} || {{ echo "$state"; {_trouble(namespace, name)}; exit 1; }}"""
            yield Wait(script, what, on=on, by_hand=_until(done), why=why)


def _rolls_out(item: Document) -> bool:
    on_delete = dig(item, "spec", "updateStrategy", "type") == "OnDelete"
    return item["apiVersion"] == "apps/v1" and not (on_delete or dig(item, "spec", "paused"))


def _condition(condition: str, names: list[str], what: str, on: str, why: str) -> Wait:
    wait = f"wait --for=condition={condition} {shlex.join(names)}"
    reasons = "; ".join(_get([name], '{.status.conditions[?(@.status=="False")].message}') for name in names)
    script = f"{_KUBECTL} {wait} --timeout=2s > /dev/null 2>&1 || {{ {reasons}; exit 1; }}"
    return Wait(script, what, on=on, by_hand=f"kubectl {wait} --timeout=10m", why=why)


def _get(arguments: list[str], path: str) -> str:
    return f"{KUBECTL} get {shlex.join([*arguments, '-o', f'jsonpath={path}'])}"


def _trouble(namespace: str, prefix: str = "") -> str:
    pattern = shlex.quote(f"^{prefix}[^ ]*: .")
    return f"{_get(['-n', namespace, 'pods'], _POD_TROUBLE)} | grep {pattern} || true"


def _fail(problem: str, namespace: str | None = None) -> str:
    return f"{{ echo {shlex.quote(problem)}; {_trouble(namespace) if namespace else ':'}; exit 1; }}"


def _until(condition: str) -> str:
    return f"until {condition}; do sleep 2; done"


@task
def apply_system_settings(cluster: ClusterSpec, snapshot: Snapshot) -> Iterator[Change]:
    """ConfigMaps in kube-system, such as CoreDNS's, have to be in place before the pods that read them start."""
    latest = {
        item["metadata"]["name"]: item
        for manifest in cluster.manifests
        for item in manifest.objects
        if _is_system_setting(item)
    }
    if latest:
        yield applying(latest.values(), f"set the ConfigMap {', '.join(latest)}", cluster, snapshot)


@task
def remove_addons(cluster: ClusterSpec) -> Iterator[Change]:
    """An add-on that has left the inventory leaves the cluster."""
    for addon in cluster.retired_addons:
        lines = (
            shlex.join([f"{kind.lower()}/{name}", *(["-n", namespace] if "namespace" in item["metadata"] else [])])
            for item in sorted(addon.objects, key=lambda item: _REMOVAL_ORDER.get(item["kind"], 0))
            for kind, namespace, name in [identity(item)]
        )
        script = "\n".join(f"{KUBECTL} delete --ignore-not-found {line}" for line in lines)
        yield Change(script, f"remove {addon.name}", retry_on=API_IS_STARTING, outdates="cluster")


@task
def install_addons(cluster: ClusterSpec, snapshot: Snapshot) -> Iterator[Change]:
    """All are started before any is waited for."""
    addons = _each_object_once(cluster)[: len(cluster.addon_manifests)]
    for addon in sorted(addons, key=lambda addon: any(item["kind"] in WEBHOOKS for item in addon.objects)):
        yield from _in_stages(addon, cluster, snapshot, public=True)
    for addon in addons:
        yield from running(addon.objects, cluster.first_control_plane.host)


@task
def apply_chart_settings(cluster: ClusterSpec, snapshot: Snapshot) -> Iterator[Change]:
    """A chart may need a Secret, a ConfigMap or a volume from your manifests, so those go in first."""
    own = (item for manifest in cluster.manifests for item in manifest.objects)
    if early := {identity(item): item for item in own if _is_for_charts(item, cluster)}:
        used = sorted({namespace for _, namespace, _ in early} - {"default"})
        bare: list[Document] = [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}} for name in used]
        objects = {identity(item): item for item in bare} | early
        in_order = sorted(objects.values(), key=lambda item: _ORDER.get(item["kind"], 0))
        yield applying(in_order, "apply what the charts may need", cluster, snapshot)


@task
def apply_manifests(cluster: ClusterSpec, snapshot: Snapshot) -> Iterator[Change]:
    """Your own manifests, in the order given."""
    for manifest in _each_object_once(cluster)[len(cluster.addon_manifests) :]:
        yield from _in_stages(manifest, cluster, snapshot)
        if cluster.cni != "none":  # Or no pod could start.
            yield from running(manifest.objects, cluster.first_control_plane.host)


def applying(
    objects: Iterable[Document],
    summary: str,
    cluster: ClusterSpec,
    snapshot: Snapshot,
    public: bool = False,
    why: str | None = None,
) -> Change:
    first = cluster.first_control_plane
    may_be_there = snapshot.cluster is not None and not first.joining
    return Apply(objects, summary, on=first.host, compare=may_be_there, public=public, why=why)


def _is_system_setting(item: Document) -> bool:
    return identity(item)[:2] == ("ConfigMap", "kube-system")


def _is_for_charts(item: Document, cluster: ClusterSpec) -> bool:
    releases = cluster.charts.wanted if cluster.charts else ()
    namespaces = {release.settings.namespace for release in releases if release.owner == "charts"}
    kind, namespace, name = identity(item)
    if kind in ("Secret", "ConfigMap", "PersistentVolumeClaim"):
        return namespace in namespaces and not _is_system_setting(item) and not _is_in_a_chart(item, cluster)
    return name in namespaces if kind == "Namespace" else kind == "PersistentVolume" and bool(namespaces)


def _is_in_a_chart(item: Document, cluster: ClusterSpec) -> bool:
    """Helm refuses an object that is there before it, so the user's own version has to come after."""
    charts = cluster.charts
    own = (one for release in charts.wanted for one in charts.objects_of(release)) if charts else ()
    return identity(item) in map(identity, own)


def _each_object_once(cluster: ClusterSpec) -> list[Manifest]:
    """The add-ons, then the manifests. An object's last definition takes the place of its first.

    Two definitions would otherwise undo each other on every run.
    """

    def key(item: Document) -> tuple[str, ...]:
        return api_group(item), *identity(item)

    manifests = [*cluster.addon_manifests.values(), *cluster.manifests]
    last = {key(item): item for manifest in manifests for item in manifest.objects if not _is_system_setting(item)}
    for item in (item for manifest in cluster.manifests for item in manifest.objects if _is_for_charts(item, cluster)):
        last.pop(key(item), None)
    return [
        replace(
            manifest,
            objects=tuple(_in_place_of(item, last.pop(key(item))) for item in manifest.objects if key(item) in last),
        )
        for manifest in manifests
    ]


def _in_place_of(first: Document, last: Document) -> Document:
    """An add-on keeps its label, by which later runs and its check know it."""
    if not (addon := dig(first, "metadata", "labels", ADDON_LABEL)):
        return last
    labels = {**(last["metadata"].get("labels") or {}), ADDON_LABEL: addon}
    return {**last, "metadata": {**last["metadata"], "labels": labels}}


def _in_stages(manifest: Manifest, cluster: ClusterSpec, snapshot: Snapshot, public: bool = False) -> Iterator[Change]:
    """Objects of the kinds that a manifest itself defines go in once those kinds, and its webhooks, are served."""
    on, defined = cluster.first_control_plane.host, defined_kinds(manifest.objects)
    custom = [item for item in manifest.objects if (api_group(item), item["kind"]) in defined]
    rest = [item for item in manifest.objects if (api_group(item), item["kind"]) not in defined]
    if rest:
        rest.sort(key=lambda item: _ORDER.get(item["kind"], 0))
        yield applying(rest, f"apply {manifest.name}", cluster, snapshot, public, manifest.why)
    yield from definitions_ready(rest, on)
    if cluster.cni != "none":
        yield from webhooks_ready(rest, on)
    if custom:
        kinds = ", ".join(dict.fromkeys(item["kind"] for item in custom))
        why = f"Now the API server can take the rest of {manifest.name}: {kinds}."
        yield applying(custom, f"apply the custom resources of {manifest.name}", cluster, snapshot, public, why)
