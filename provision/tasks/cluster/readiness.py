"""Wait until what a manifest made can be used."""

import shlex
from collections.abc import Iterable, Iterator, Sequence

from provision.model.change import Wait
from provision.model.documents import Document, dig
from provision.model.objects import WORKLOADS, identity
from provision.model.paths import KUBECTL

WEBHOOKS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")

_KUBECTL = f"{KUBECTL} --request-timeout=30s"
# For each pod that is not ready: its name, and what keeps it.
_POD_TROUBLE = (
    '{range .items[*]}{.metadata.name}{": "}{.status.conditions[?(@.reason=="Unschedulable")].message}'
    "{.status.initContainerStatuses[*].state.waiting['reason','message']}"
    "{.status.containerStatuses[*].state.waiting['reason','message']}"
    '{"\\n"}{end}'
)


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
