"""greeter: a web server that answers with a greeting."""

from provision.addons.base import Addon, AddonSetup, AddonTrial
from provision.model.documents import Document
from provision.model.objects import container, named, set_environment
from provision.model.result import Check, Note
from provision.model.snapshot import Workload
from provision.model.upstream import Component, PinnedManifest
from provision.model.version import Version

_MANIFEST = PinnedManifest(
    "greeter-v1.0.0.yaml",
    "https://example.org/greeter/v1.0.0/greeter.yaml",
    "7e6dd0eff7eb785fa71473ad5740b99b632e94782e5ecd122989612f4b4dabd4",
)


class Greeter(Addon):
    why = "greeter answers web requests with the cluster's name."
    releases = (Component(Version(1, 0, 0), (_MANIFEST,)),)
    namespaces = ("greeter",)
    ports = (("tcp", 8080),)

    def owns(self, deployment: Workload) -> bool:
        return deployment.name.endswith("greeter")

    def configure(self, objects: list[Document], setup: AddonSetup) -> list[Note]:
        server = container(named(objects, "Deployment", "greeter"), "greeter")
        set_environment(server, GREETING=f"Hello from {setup.cluster.name}")
        return []

    def check(self, trial: AddonTrial) -> Check:
        fetch = ("wget", "-qO-", "http://127.0.0.1:8080")
        output = trial.kubectl("exec", "--namespace=greeter", "deployment/greeter", "--", *fetch)
        return Check("greeting", output.ok, "greeter answers" if output.ok else output.complaint)


GREETER = Greeter("greeter")
