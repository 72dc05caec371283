"""ingress: Traefik, which brings requests from outside to Services, as Ingresses and HTTPRoutes say."""

import shlex
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path

from pydantic import Field

from provision.addons.base import ADDON_LABEL, Addon, AddonSettings, AddonSetup, AddonTrial
from provision.files.manifests import parse_manifest, read_manifest
from provision.model.documents import Document, dig
from provision.model.errors import InputError
from provision.model.fields import LocalPath
from provision.model.objects import GATEWAY_GROUP, api_group, container, identity, named, probe_object, serving_probe
from provision.model.result import Check, Note
from provision.model.snapshot import Workload
from provision.model.upstream import Component, at_tag
from provision.model.version import Version
from provision.remote.kubectl import Kubectl

TRAEFIK_VERSION = Version(3, 7, 1)
TRAEFIK_IMAGE = f"docker.io/library/traefik:v{TRAEFIK_VERSION}"
_NAME, _NAMESPACE = "traefik", "traefik-system"
_IS_DEFAULT = "ingressclass.kubernetes.io/is-default-class"
_SERVES_GATEWAYS = "--providers.kubernetesgateway=true"
_GATEWAY_API = "1.5.1"  # The one that this Traefik is built against.
_DEFINITIONS = {
    "backendtlspolicies": "9b8818172153d72f9c84032db0be0a4a657277d13f5bbc22226ad9481ff57971",
    "gatewayclasses": "234ad4b2757ee1b3596a4187bb98df071c5bbdd9e1806f692f2dbf8387e6bef4",
    "gateways": "7416e8300eb4d8c0a71a23445609075bbacbe8bc80104584b019cfe1ebe77c31",
    "grpcroutes": "979f4125d44d3df24659ba00d1d04ff8e76c45423193e8aae82dd5810d7827df",
    "httproutes": "682203b109baecb18d38073a578f7bc2c17d22fe9b0c27bf030850abe014c370",
    "listenersets": "9221468d19fdfbb0026113b1ef64abac64f27607975aff2410361b8b38f0e0bb",
    "referencegrants": "a8902c486eed0b7339f5bb8a476ccaba0918eb038048402bdc01cbb69b0fbb51",
    "tlsroutes": "818e4827c469a40e2527a2851591e656782c50fea8dd44812c900d219da09345",
}
_WITH_GATEWAY_API = Component(
    TRAEFIK_VERSION,
    tuple(
        at_tag(
            "kubernetes-sigs/gateway-api",
            _GATEWAY_API,
            f"config/crd/standard/{GATEWAY_GROUP}_{kind}.yaml",
            sha256,
            f"gateway-api-v{_GATEWAY_API}-{kind}.yaml",
        )
        for kind, sha256 in _DEFINITIONS.items()
    ),
    oldest_kubernetes=Version(1, 31),
)
_INGRESS_ONLY = Component(TRAEFIK_VERSION, ())


class IngressSettings(AddonSettings):
    gateway_api: bool | LocalPath = Field(True, union_mode="left_to_right")
    """Whether to serve the Gateway API as well as Ingresses. Or a file of its definitions, in place of GitHub's."""


class Traefik(Addon):
    why = "Traefik takes requests from outside, and passes each to the Service that an Ingress or an HTTPRoute names."
    releases = (_WITH_GATEWAY_API, _INGRESS_ONLY)
    namespaces = (_NAMESPACE,)
    settings = IngressSettings

    def owns(self, deployment: Workload) -> bool:
        return deployment.name.endswith(_NAME)

    def observe(self, kubectl: Kubectl) -> list[Document]:
        definition = kubectl.objects("crds", f"--field-selector=metadata.name=httproutes.{GATEWAY_GROUP}")
        return [*kubectl.objects("ingressclasses,deployments"), *definition]

    def release(self, kubernetes: Version, settings: AddonSettings | None) -> Component:
        return super().release(kubernetes, settings) if _gateway_api(settings) is True else _INGRESS_ONLY

    def upstream_objects(self, kubernetes: Version, settings: AddonSettings | None = None) -> list[Document]:
        if not isinstance(file := _gateway_api(settings), Path):
            return super().upstream_objects(kubernetes, settings)
        definitions = [item for item in read_manifest(str(file)).objects if item["kind"] == "CustomResourceDefinition"]
        if f"httproutes.{GATEWAY_GROUP}" not in (item["metadata"]["name"] for item in definitions):
            raise InputError(f"{file} does not define HTTPRoute. Give a file such as standard-install.yaml.")
        return self.assembled(definitions, TRAEFIK_VERSION)

    def assembled(self, objects: list[Document], version: Version) -> list[Document]:
        for definition in objects:
            definition["metadata"].setdefault("labels", {})[ADDON_LABEL] = self.name
        return [*objects, *_own_objects(with_gateway=bool(objects))]

    def objects_to_remove(self, kubernetes: Version, found: Sequence[Document]) -> list[Document]:
        """The Gateway API's definitions stay, since every route would go with them."""
        return _own_objects(with_gateway=bool(_definition(found)))

    def configure(self, objects: list[Document], setup: AddonSetup) -> Iterator[Note]:
        cluster, found = setup.cluster, () if setup.rebuilding else setup.found
        has_gateway = any(item["kind"] == "Gateway" for item in objects)
        if (definition := _definition(found)) and not dig(definition, "metadata", "labels", ADDON_LABEL):
            objects[:] = [item for item in objects if item["kind"] != "CustomResourceDefinition"]
            if has_gateway:
                yield Note(f"The cluster keeps its own Gateway API, which Traefik needs to be {_GATEWAY_API} or newer.")
        if _gateway_api(setup.settings) and not has_gateway:
            oldest = _WITH_GATEWAY_API.oldest_kubernetes
            yield Note(f"The Gateway API needs Kubernetes {oldest}, so Traefik serves only Ingresses.", warning=True)

        # The address that Traefik writes into each Ingress and Gateway.
        if "metallb" in cluster.addons:
            named(objects, "Service", _NAME)["spec"]["type"] = "LoadBalancer"
            of_ingress = [f"publishedservice={_NAMESPACE}/{_NAME}"]
            of_gateway = [f"service.name={_NAME}", f"service.namespace={_NAMESPACE}"]
        else:
            of_ingress = of_gateway = [f"ip={cluster.control_planes[0].node_ip}"]
        arguments = container(named(objects, "Deployment", _NAME), _NAME)["args"]
        arguments += [f"--providers.kubernetesingress.ingressendpoint.{setting}" for setting in of_ingress]
        if has_gateway:
            arguments += [_SERVES_GATEWAYS, *(f"--providers.kubernetesgateway.statusaddress.{s}" for s in of_gateway)]

        classes = [*(item for item in found if item["kind"] == "IngressClass"), *setup.users_own("IngressClass")]
        defaults = (item for item in classes if dig(item, "metadata", "annotations", _IS_DEFAULT) == "true")
        if others := sorted({item["metadata"]["name"] for item in defaults} - {_NAME}):
            yield Note(f"The default IngressClass is {others[0]}, so {_NAME} is not.")
        else:
            named(objects, "IngressClass", _NAME)["metadata"]["annotations"] = {_IS_DEFAULT: "true"}

    def probes(self, name: str, found: Sequence[Document]) -> list[Document]:
        path = {"path": "/", "pathType": "Prefix", "backend": {"service": {"name": name, "port": {"number": 80}}}}
        spec = {"ingressClassName": _NAME, "rules": [{"host": _host("Ingress", name), "http": {"paths": [path]}}]}
        probes = [*serving_probe(name), probe_object("Ingress", name, spec) | {"apiVersion": "networking.k8s.io/v1"}]
        ours = (item for item in found if identity(item) == ("Deployment", _NAMESPACE, _NAME))
        if any(_SERVES_GATEWAYS in container(item, _NAME).get("args", ()) for item in ours):
            route = {
                "parentRefs": [{"name": _NAME, "namespace": _NAMESPACE}],
                "hostnames": [_host("HTTPRoute", name)],
                "rules": [{"backendRefs": [{"name": name, "port": 80}]}],
            }
            probes.append(probe_object("HTTPRoute", name, route) | {"apiVersion": f"{GATEWAY_GROUP}/v1"})
        return probes

    def check(self, trial: AddonTrial) -> Check:
        if not (url := _url(trial)):
            return Check("ingress", False, f"there is no Service {_NAMESPACE}/{_NAME} that leads to Traefik")
        kinds = ["Ingress", *(["HTTPRoute"] if trial.get("httproute", trial.name) else [])]
        for kind in kinds:
            request = shlex.join(["curl", "-fsS", "--max-time", "3", "-H", f"Host: {_host(kind, trial.name)}", url])
            # An Ingress that names no host answers for all, so the page has to be the probe's own.
            if (answer := trial.kubectl.shell.run(request, check=False)).text.strip() != trial.name:
                said = "something else answers" if answer.ok else answer.complaint
                return Check("ingress", False, f"a request to {url} does not pass through an {kind}: {said}")
        return Check("ingress", True, f"a request to {url} passes through an {' and an '.join(kinds)}")

    def directions(self, trial: AddonTrial) -> str:
        return (
            f"Reach an Ingress or a route with: curl -H 'Host: ITS-HOST' {_url(trial)}  "
            f"If this computer has no route there: provision forward {_NAME} 8080:80 -n {_NAMESPACE}"
        )

    def losses(self, kubectl: Kubectl, found: Sequence[Document]) -> Iterator[str]:
        items = [*kubectl.objects("ingresses"), *kubectl.objects(f"gateways.{GATEWAY_GROUP}")]
        served = [i for i in items if _NAME in (dig(i, "spec", "ingressClassName"), dig(i, "spec", "gatewayClassName"))]
        routes = kubectl.objects(f"httproutes.{GATEWAY_GROUP}")
        served += [
            i for i in routes if any(ref.get("namespace") == _NAMESPACE for ref in i["spec"].get("parentRefs", ()))
        ]
        if names := ["{} {}/{}".format(*one) for one in map(identity, served) if one != ("Gateway", _NAMESPACE, _NAME)]:
            yield f"Nothing will then serve your {', '.join(names)}."


INGRESS = Traefik("ingress")


def _gateway_api(settings: AddonSettings | None) -> bool | Path:
    return not isinstance(settings, IngressSettings) or settings.gateway_api


def _own_objects(with_gateway: bool) -> list[Document]:
    text = files(__package__).joinpath("traefik.yml").read_text(encoding="utf-8")
    objects = parse_manifest("traefik.yml", text).objects
    container(named(objects, "Deployment", _NAME), _NAME)["image"] = TRAEFIK_IMAGE
    return [item for item in objects if with_gateway or api_group(item) != GATEWAY_GROUP]


def _definition(found: Sequence[Document]) -> Document | None:
    return next((item for item in found if item["kind"] == "CustomResourceDefinition"), None)


def _host(kind: str, name: str) -> str:
    return f"{name}.{kind.lower()}.test"


def _url(trial: AddonTrial) -> str | None:
    """A load balancer's address, or else the port that every node has."""

    def read(*what: str, path: str) -> str:
        return next(iter(trial.kubectl("get", *what, f"--output=jsonpath={path}").text.split()), "")

    service = "service", _NAME, f"--namespace={_NAMESPACE}"
    if address := read(*service, path="{.status.loadBalancer.ingress[0].ip}"):
        return f"http://{address}/"
    port = read(*service, path="{.spec.ports[?(@.port==80)].nodePort}")
    address = read("node", trial.nodes[0], path='{.status.addresses[?(@.type=="InternalIP")].address}')
    return f"http://{address}:{port}/" if port else None
