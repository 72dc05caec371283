"""Follow each Ingress and HTTPRoute to the controller that should take it, and to the pods behind it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from provision.model.documents import Document, dig
from provision.model.examination import BrokenReference
from provision.model.objects import GATEWAY_GROUP, identity
from provision.remote.kubectl import Kubectl

_SECONDS_TO_BE_TAKEN = 60  # Some controllers write an Ingress's address only once a minute.


def observe_routes(kubectl: Kubectl, api_versions: Sequence[str], now: float) -> list[BrokenReference]:
    """`now` is by the control plane's clock."""
    has_gateway_api = any(version.startswith(f"{GATEWAY_GROUP}/") for version in api_versions)
    of_gateway_api = [f"{kind}.{GATEWAY_GROUP}" for kind in ("httproutes", "gateways", "gatewayclasses")]
    items = kubectl.objects(",".join(["ingresses", "ingressclasses", *(of_gateway_api if has_gateway_api else ())]))
    if not any(item["kind"] in ("Ingress", "HTTPRoute") for item in items):
        return []
    return broken_routes([*items, *kubectl.objects("services,endpointslices")], now)


def broken_routes(items: Sequence[Document], now: float) -> list[BrokenReference]:
    routes = _Routes(items, now)
    return list(dict.fromkeys([*routes.of_ingresses(), *routes.of_http_routes()]))


@dataclass(frozen=True)
class _Routes:
    items: Sequence[Document]
    now: float

    def _all(self, kind: str, namespace: str | None = None) -> list[Document]:
        return [i for i in self.items if i["kind"] == kind and namespace in (None, i["metadata"].get("namespace"))]

    def _by_name(self, kind: str, namespace: str | None = None) -> dict[str, Document]:
        return {item["metadata"]["name"]: item for item in self._all(kind, namespace)}

    def _users(self, kind: str) -> list[Document]:
        """Less the probes of a proof that is under way."""
        return [item for item in self._all(kind) if not item["metadata"]["name"].startswith("provision-addon-probe")]

    def _is_old(self, item: Document) -> bool:
        created = datetime.fromisoformat(item["metadata"]["creationTimestamp"])
        return self.now - created.timestamp() > _SECONDS_TO_BE_TAKEN

    def of_ingresses(self) -> Iterator[BrokenReference]:
        classes = self._by_name("IngressClass")
        there = f"the IngressClasses: {', '.join(classes) or 'none'}"
        for ingress in self._users("Ingress"):
            spec, has_address = ingress["spec"], dig(ingress, "status", "loadBalancer", "ingress")
            # An address stays when the class changes, and the old annotation needs no IngressClass.
            wanted = spec.get("ingressClassName")
            if wanted and wanted not in classes:
                yield BrokenReference(
                    "controller", f"{_title(ingress)} asks for the class {wanted}, which does not exist", there
                )
            elif not has_address and (not classes or self._is_old(ingress)):
                how = f"its class is {wanted}" if wanted else "it names no class"
                yield BrokenReference(
                    "controller", f"no controller has given {_title(ingress)} an address; {how}", there
                )
            paths = (path for rule in spec.get("rules", ()) for path in dig(rule, "http", "paths", default=()))
            for backend in (spec.get("defaultBackend"), *(path["backend"] for path in paths)):
                if service := dig(backend, "service"):
                    port = dig(service, "port", "number") or dig(service, "port", "name")
                    if port != "use-annotation":  # Amazon's controller takes such a name for an action.
                        yield from self._backend(ingress, identity(ingress)[1], service["name"], port)

    def of_http_routes(self) -> Iterator[BrokenReference]:
        for route in self._users("HTTPRoute"):
            namespace = identity(route)[1]
            parents = [ref for ref in route["spec"].get("parentRefs", ()) if ref.get("kind", "Gateway") == "Gateway"]
            unserved = [
                b for ref in parents for b in self._gateway(route, ref.get("namespace", namespace), ref["name"])
            ]
            backends = (ref for rule in route["spec"].get("rules", ()) for ref in rule.get("backendRefs", ()))
            dead_ends = [
                broken
                for ref in backends
                if ref.get("kind", "Service") == "Service" and ref.get("weight") != 0
                for broken in self._backend(route, ref.get("namespace", namespace), ref["name"], ref.get("port"))
            ]
            if not route["spec"].get("parentRefs"):
                unserved = [BrokenReference("controller", f"{_title(route)} names no Gateway", "it has no parentRefs")]
            yield from unserved or self._refusals(route)
            yield from dead_ends
            if not (unserved or dead_ends) and (why := _complaint(route, "ResolvedRefs")):
                yield BrokenReference("backend", f"{_title(route)} may not use its backend", why)

    def _refusals(self, route: Document) -> Iterator[BrokenReference]:
        if why := _complaint(route, "Accepted"):
            yield BrokenReference("controller", f"its Gateway does not accept {_title(route)}", why)
        elif not dig(route, "status", "parents") and self._is_old(route):
            yield BrokenReference("controller", f"no controller has taken {_title(route)}", "it has no status")

    def _gateway(self, route: Document, namespace: str, name: str) -> Iterator[BrokenReference]:
        gateway, classes = self._by_name("Gateway", namespace).get(name), self._by_name("GatewayClass")
        names = f"{_title(route)} names the Gateway {namespace}/{name}"
        if not gateway:
            there = ", ".join("/".join(identity(other)[1:]) for other in self._all("Gateway")) or "none"
            yield BrokenReference("controller", f"{names}, which does not exist", f"the Gateways: {there}")
        elif (wanted := gateway["spec"]["gatewayClassName"]) not in classes:
            there = f"the GatewayClasses: {', '.join(classes) or 'none'}"
            yield BrokenReference("controller", f"{names}, whose class {wanted} does not exist", there)

    def _backend(self, route: Document, namespace: str, name: str, port: int | str | None) -> Iterator[BrokenReference]:
        services, leads = self._by_name("Service", namespace), f"{_title(route)} leads to the Service {name}"
        if name not in services:
            there = f"the Services in {namespace}: {', '.join(services) or 'none'}"
            yield BrokenReference("backend", f"{leads}, which does not exist", there)
            return
        spec = services[name]["spec"]
        ports = [key for entry in spec.get("ports", ()) for key in (entry["port"], entry.get("name")) if key]
        slices = self._all("EndpointSlice", namespace)
        own = (one for one in slices if dig(one, "metadata", "labels", "kubernetes.io/service-name") == name)
        is_served = any(dig(end, "conditions", "ready", default=True) for one in own for end in one["endpoints"] or ())
        if spec.get("type") == "ExternalName":
            return
        if port not in ports:
            yield BrokenReference(
                "backend", f"{leads}, which has no port {port}", f"its ports: {', '.join(map(str, ports))}"
            )
        elif not is_served:
            selector = ",".join(f"{key}={value}" for key, value in spec.get("selector", {}).items()) or "nothing"
            yield BrokenReference("backend", f"{leads}, which has no ready pod", f"it selects {selector}")


def _title(item: Document) -> str:
    return "the {} {}/{}".format(*identity(item))


def _complaint(route: Document, kind: str) -> str:
    """What a controller has said against the route as it is now."""
    conditions = (one for parent in dig(route, "status", "parents", default=()) for one in parent.get("conditions", ()))
    for condition in conditions:
        is_current = condition.get("observedGeneration") in (None, route["metadata"].get("generation"))
        if (condition["type"], condition["status"]) == (kind, "False") and is_current:
            return f"{condition.get('reason', '')}: {condition.get('message', '')}".removesuffix(": ")
    return ""
