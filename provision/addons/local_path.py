"""local-path: volumes that are folders on a node."""

from collections.abc import Sequence

import yaml

from provision.model.documents import Document
from provision.model.objects import named
from provision.model.upstream import PROBE_IMAGE

WHY = "local-path gives each PersistentVolumeClaim a folder on the node where its pod runs."
CLASS = "local-path"
FOLDER = "/opt/local-path-provisioner"
IS_DEFAULT = "storageclass.kubernetes.io/is-default-class"


def configure(objects: Sequence[Document], as_default: bool) -> None:
    if as_default:
        named(objects, "StorageClass", CLASS)["metadata"]["annotations"] = {IS_DEFAULT: "true"}
    # Upstream's helper is Docker Hub's latest busybox. Every node has this one already, and it is pinned.
    data = named(objects, "ConfigMap", "local-path-config")["data"]
    helper = yaml.safe_load(data["helperPod.yaml"])
    helper["spec"]["containers"][0]["image"] = PROBE_IMAGE
    data["helperPod.yaml"] = yaml.safe_dump(helper, sort_keys=False)
