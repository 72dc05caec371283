"""local-path: volumes that are folders on a node."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from posixpath import basename, normpath

import yaml

from provision.addons.base import Addon, AddonSetup, AddonTrial
from provision.model.documents import Document, dig
from provision.model.objects import named, probe_object, probe_pod
from provision.model.result import Check, Note
from provision.model.snapshot import Workload
from provision.model.upstream import PROBE_IMAGE, one_file
from provision.remote.kubectl import Kubectl

FOLDER = "/opt/local-path-provisioner"
_CLASS = "local-path"
_IS_DEFAULT = "storageclass.kubernetes.io/is-default-class"
_RELEASE = one_file(
    "rancher/local-path-provisioner",
    "0.0.37",
    "deploy/local-path-storage.yaml",
    "9781b39c24f3f651bd6d6e41b561e04e4904bbdb6d4f8c7a6009df3a702dcd65",
)


class LocalPathProvisioner(Addon):
    why = "local-path gives each PersistentVolumeClaim a folder on the node where its pod runs."
    releases = (_RELEASE,)
    namespaces = ("local-path-storage",)
    reads = "storageclasses"

    def owns(self, deployment: Workload) -> bool:
        return deployment.name.endswith("local-path-provisioner")

    def configure(self, objects: list[Document], setup: AddonSetup) -> list[Note]:
        classes = [*(() if setup.rebuilding else setup.found), *setup.users_own("StorageClass")]
        defaults = (item for item in classes if dig(item, "metadata", "annotations", _IS_DEFAULT) == "true")
        others = {item["metadata"]["name"] for item in defaults} - {_CLASS}
        if not others:
            named(objects, "StorageClass", _CLASS)["metadata"]["annotations"] = {_IS_DEFAULT: "true"}
        # Upstream's helper is Docker Hub's latest busybox. Every node has this one already, and it is pinned.
        data = named(objects, "ConfigMap", "local-path-config")["data"]
        helper = yaml.safe_load(data["helperPod.yaml"])
        helper["spec"]["containers"][0]["image"] = PROBE_IMAGE
        data["helperPod.yaml"] = yaml.safe_dump(helper, sort_keys=False)
        return [Note(f"The default StorageClass is {other}, so local-path is not.") for other in sorted(others)]

    def probes(self, name: str, found: Sequence[Document]) -> list[Document]:
        size = {"requests": {"storage": "1Mi"}}
        spec = {"storageClassName": _CLASS, "accessModes": ["ReadWriteOnce"], "resources": size}
        pod = probe_pod(name, "echo ok > /tmp/written", tmp={"persistentVolumeClaim": {"claimName": name}})
        return [probe_object("PersistentVolumeClaim", name, spec), pod]

    def check(self, trial: AddonTrial) -> Check:
        if (phase := dig(trial.get("pod", trial.name), "status", "phase")) == "Succeeded":
            return Check("storage", True, "a claim binds, and a pod writes to it")
        claim = dig(trial.get("persistentvolumeclaim", trial.name), "status", "phase")
        return Check("storage", False, f"a claim is {claim}, and its pod {phase}. {trial.last_event()}".strip())

    def losses(self, kubectl: Kubectl, found: Sequence[Document]) -> Iterator[str]:
        if claims := [volume.claim or volume.name for volume in observe_volumes(kubectl) if volume.folder]:
            yield (
                f"Nothing will then look after the volumes of {', '.join(claims)}, "
                f"whose files stay in {FOLDER} on their nodes."
            )


LOCAL_PATH = LocalPathProvisioner("local-path")


@dataclass(frozen=True)
class Volume:
    name: str
    claim: str | None
    node: str | None
    """The one whose own disk it is on."""
    folder: str | None
    """Only for one that local-path made."""


def observe_volumes(kubectl: Kubectl) -> list[Volume]:
    return [_volume(item) for item in kubectl.objects("persistentvolumes")]


def _volume(item: Document) -> Volume:
    name, spec = item["metadata"]["name"], item["spec"]
    terms = dig(spec, "nodeAffinity", "required", "nodeSelectorTerms", default=())
    rules = (rule for term in terms for kind in term.values() for rule in kind if rule["operator"] == "In")
    nodes = {value for rule in rules for value in rule["values"]}
    path = normpath(dig(spec, "hostPath", "path") or dig(spec, "local", "path", default=""))
    maker = dig(item, "metadata", "annotations", "pv.kubernetes.io/provisioned-by", default="")
    # A restore empties this folder, so outside the usual place it has to be plainly this volume's own.
    is_local_paths = path.startswith(f"{FOLDER}/") or ("local-path" in maker and name in basename(path))
    return Volume(
        name=name,
        claim=f"{claim['namespace']}/{claim['name']}" if (claim := spec.get("claimRef")) else None,
        node=nodes.pop() if len(nodes) == 1 else None,
        folder=path if is_local_paths else None,
    )
