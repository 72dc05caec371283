"""What a cluster has of the add-ons, and which addresses beside its nodes are in use."""

import json
from collections.abc import Sequence
from ipaddress import IPv4Address

from provision.addons import ADDONS
from provision.addons.base import ADDON_LABEL, AddonFacts
from provision.model.documents import Document
from provision.remote.kubectl import Kubectl
from provision.remote.pace import poll
from provision.remote.shell import Shell

# A firewall can drop a ping, but not the ARP that any packet starts with. bash is on every Debian and Ubuntu.
_KNOCK = """bash -c 'for address; do echo > "/dev/udp/$address/9"; done' knock {addresses} 2> /dev/null || true"""
_ARP_SECONDS = 10


def observe_addons(kubectl: Kubectl) -> AddonFacts:
    deployments = kubectl.objects("deployments", f"--selector={ADDON_LABEL}")
    labels = {item["metadata"]["labels"][ADDON_LABEL] for item in deployments}
    return AddonFacts(
        ours=tuple(name for name in ADDONS if name in labels),
        objects={name: kubectl.objects(addon.reads) for name, addon in ADDONS.items() if addon.reads},
    )


def addresses_in_use(shell: Shell, addresses: Sequence[IPv4Address]) -> set[IPv4Address]:
    """Those of these addresses, on the host's own network, that some machine answers for."""

    def neighbours() -> list[Document]:
        entries = json.loads(shell.run("ip -json -4 neighbour", log_as="read the neighbours").stdout)
        return [entry for entry in entries if IPv4Address(entry["dst"]) in addresses]

    shell.run(_KNOCK.format(addresses=" ".join(map(str, addresses))), log_as="look for addresses in use")
    seen = poll(neighbours, lambda entries: not any("INCOMPLETE" in e["state"] for e in entries), _ARP_SECONDS)
    return {IPv4Address(entry["dst"]) for entry in seen if "lladdr" in entry}
