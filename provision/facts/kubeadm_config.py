"""What a cluster has stored of kubeadm's config, and what a node's own kubeadm makes of a config."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass

import yaml

from provision.model.documents import Document, dig
from provision.model.errors import ClusterError
from provision.model.fields import KubeadmKind
from provision.model.paths import STATIC_PODS
from provision.remote.kubectl import Kubectl
from provision.remote.shell import Shell, failure

CONFIG_MAPS: Mapping[KubeadmKind, tuple[str, str]] = {
    "ClusterConfiguration": ("kubeadm-config", "ClusterConfiguration"),
    "KubeletConfiguration": ("kubelet-config", "kubelet"),
    "KubeProxyConfiguration": ("kube-proxy", "config.conf"),
}
"""The ConfigMap in kube-system, and its key."""

_DEFAULTS = "kubeadm config print init-defaults --component-configs KubeletConfiguration,KubeProxyConfiguration"
# In a mount namespace of its own, over an empty folder, so that the node's own manifests are out of kubeadm's reach.
_STATIC_PODS = f"""\
unshare --mount --propagation private sh -ec '
mount -t tmpfs -o mode=700 tmpfs {STATIC_PODS}; cd {STATIC_PODS}; cat > .config
for phase in "control-plane all" "etcd local"; do kubeadm init phase $phase --config .config >&2; done
for file in *.yaml; do echo ---; cat "$file"; done'"""


@dataclass(frozen=True)
class StoredConfig:
    documents: Mapping[KubeadmKind, Document]
    defaults: Mapping[KubeadmKind, Document]
    """What kubeadm fills in where nothing is given."""


def observe_stored_config(kubectl: Kubectl) -> StoredConfig:
    names = [name for name, _ in CONFIG_MAPS.values()]
    output = kubectl("get", "configmaps", "--namespace=kube-system", *names, "--ignore-not-found", "--output=json")
    if not output.ok:
        raise failure(output, "reading kubeadm's ConfigMaps")
    data = {item["metadata"]["name"]: item.get("data") for item in json.loads(output.stdout or "{}").get("items", ())}
    texts = {kind: dig(data, *place) for kind, place in CONFIG_MAPS.items()}
    defaults = kubectl.shell.run(_DEFAULTS, log_as="read kubeadm's defaults").stdout
    return StoredConfig(
        {kind: _parsed(text, *CONFIG_MAPS[kind]) for kind, text in texts.items() if text},
        {document["kind"]: document for document in yaml.safe_load_all(defaults)},
    )


def _parsed(text: str, name: str, key: str) -> Document:
    try:
        document: Document = yaml.safe_load(text)
    except yaml.YAMLError:
        raise ClusterError(f"The {key} of configmap/{name} in kube-system is not valid YAML.") from None
    return document


def generated_static_pods(control_plane: Shell, config: str) -> dict[str, Document]:
    """By name. Nothing on the node changes."""
    output = control_plane.run(_STATIC_PODS, config, log_as="have kubeadm generate the static pods")
    return {pod["metadata"]["name"]: pod for pod in yaml.safe_load_all(output.stdout)}


def config_mistakes(shell: Shell, config: str) -> list[str]:
    """kubeadm only warns of an unknown field in the kubelet's and kube-proxy's documents."""
    output = shell.run("kubeadm config validate --config /dev/stdin", config, check=False, log_as="validate the config")
    said = output.stderr.decode(errors="replace")
    unknown = [f"there is no field {name}" for name in re.findall(r'unknown field \\?"([^"\\]+)', said)]
    others = [] if output.ok else [line for line in said.splitlines() if "--v=5" not in line]
    return list(dict.fromkeys(unknown)) or others
