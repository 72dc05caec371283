"""Everything observed at one moment."""

from collections.abc import Mapping
from dataclasses import dataclass

from provision.model.cluster_facts import ClusterFacts
from provision.model.host_facts import HostFacts
from provision.model.vitals import EtcdMember


@dataclass(frozen=True)
class Snapshot:
    hosts: Mapping[str, HostFacts]
    cluster: ClusterFacts | None = None
    """None while there is no cluster, or its API does not answer."""
    api_error: str = ""
    etcd: tuple[EtcdMember, ...] = ()
    """Read only by a survey, and only of a cluster that has an endpoint."""
