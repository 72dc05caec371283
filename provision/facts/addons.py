"""What a cluster has of the add-ons, and which addresses beside its nodes are in use."""

import json
from collections.abc import Sequence
from functools import partial
from ipaddress import IPv4Address

from provision.addons import local_path, metallb
from provision.model.addons import ADDON_LABEL, ADDON_NAMES, AddonFacts
from provision.model.documents import Document, dig
from provision.remote.kubectl import Kubectl
from provision.remote.pace import poll
from provision.remote.shell import Shell, failure

# A firewall can drop a ping, but not the ARP that any packet starts with. bash is on every Debian and Ubuntu.
_KNOCK = """bash -c 'for address; do echo > "/dev/udp/$address/9"; done' knock {addresses} 2> /dev/null || true"""
_ARP_SECONDS = 10


def list_objects(kubectl: Kubectl, kinds: str, *options: str) -> list[Document]:
    """In all namespaces. There are none of a kind that the cluster does not know."""
    output = kubectl("get", kinds, *options, "--all-namespaces", "--output=json")
    if not output.ok and "doesn't have a resource type" not in output.complaint:
        raise failure(output, f"kubectl get {kinds}")
    return json.loads(output.stdout)["items"] if output.ok else []


def observe_addons(kubectl: Kubectl) -> AddonFacts:
    items = partial(list_objects, kubectl)
    labels = {item["metadata"]["labels"][ADDON_LABEL] for item in items("deployments", f"--selector={ADDON_LABEL}")}
    pools = {item["metadata"]["name"]: item["spec"]["addresses"] for item in items("ipaddresspools.metallb.io")}
    return AddonFacts(
        ours=tuple(name for name in ADDON_NAMES if name in labels),
        pool=tuple(pools.pop(metallb.POOL, ())),
        has_other_pools=bool(pools),
        default_classes=tuple(
            item["metadata"]["name"]
            for item in items("storageclasses")
            if dig(item, "metadata", "annotations", local_path.IS_DEFAULT) == "true"
        ),
    )


def answering(shell: Shell, addresses: Sequence[IPv4Address]) -> set[IPv4Address]:
    """Those of these addresses, on the host's own network, that some machine answers for."""

    def neighbours() -> list[Document]:
        entries = json.loads(shell.run("ip -json -4 neighbour", log_as="read the neighbours").stdout)
        return [entry for entry in entries if IPv4Address(entry["dst"]) in addresses]

    shell.run(_KNOCK.format(addresses=" ".join(map(str, addresses))), log_as="look for addresses in use")
    seen = poll(neighbours, lambda entries: not any("INCOMPLETE" in e["state"] for e in entries), _ARP_SECONDS)
    return {IPv4Address(entry["dst"]) for entry in seen if "lladdr" in entry}
