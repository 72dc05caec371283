"""Tinynet: a made-up pod network, with an agent on each node and a VXLAN tunnel between them."""

from collections.abc import Sequence

from provision.cni.base import Footprint, PodNetwork, cni_state
from provision.model.documents import Document
from provision.model.fields import Encapsulation
from provision.model.objects import container, named, set_environment
from provision.model.spec import ClusterSpec
from provision.model.upstream import Component, PinnedManifest
from provision.model.version import Version

_MANIFEST = PinnedManifest(
    "tinynet-v1.0.0.yaml",
    "https://example.org/tinynet/v1.0.0/tinynet.yaml",
    "b29296d1a6d6f472ef9a504d5950e38b364e4a43dca200f1079cadda26d47f88",
)


class Tinynet(PodNetwork):
    releases = (Component(Version(1, 0, 0), (_MANIFEST,)),)
    namespaces = ("tinynet",)
    footprint = Footprint(
        daemon_sets=("tinynet-agent",),
        plugins=("tinynet",),
        links={"tinynet0": "vxlan"},
        paths=("/run/tinynet", *cni_state("tinynet")),
    )

    def configure(self, objects: Sequence[Document], cluster: ClusterSpec) -> None:
        agent = container(named(objects, "DaemonSet", "tinynet-agent"), "agent")
        set_environment(agent, POD_RANGE=str(cluster.pod_cidr))

    def ports(self, encapsulation: Encapsulation | None) -> list[tuple[str, int | None]]:
        return [("udp", 4790)]


TINYNET = Tinynet("tinynet")
