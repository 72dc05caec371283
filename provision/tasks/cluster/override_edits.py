"""Work out what the inventory's `kubeadm` overrides change on a cluster that runs.

Each change is the difference between two generated configs, carried over to what the node or the cluster has now. So
what was edited by hand stays, unless the inventory sets that very key.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import yaml

from provision.facts.kubeadm_config import StoredConfig
from provision.model.documents import Document, KeyPath, carried, differences, dig, merged
from provision.model.fields import Endpoint, KubeadmKind
from provision.model.host_facts import HostFacts
from provision.model.hosts import Role
from provision.model.paths import APPLIED_OVERRIDES, KUBELET_CONFIG, KUBELET_FLAGS, STATIC_PODS
from provision.model.records import AppliedOverrides
from provision.model.snapshot import Snapshot
from provision.model.spec import ClusterSpec, NodeSpec, Reconfiguration
from provision.tasks.cluster import kubeadm_config
from provision.tasks.cluster.kubeadm_config import flag_pairs
from provision.tasks.cluster.overrides import IN_STATIC_PODS, applied_on, can_change_in_place, node_edits, record_of
from provision.tasks.node.images import kubeadm_images

Overrides = Mapping[KubeadmKind, Document]
_FLAGS = re.compile(r'(?m)^KUBELET_KUBEADM_ARGS="?(.*?)"?$')
_SECTIONS = {
    "etcd": ("etcd", "local"),
    "kube-apiserver": ("apiServer",),
    "kube-controller-manager": ("controllerManager",),
    "kube-scheduler": ("scheduler",),
}
_CERTIFICATES = {
    "apiserver": ("apiServer", "certSANs"),
    "etcd-server": ("etcd", "local", "serverCertSANs"),
    "etcd-peer": ("etcd", "local", "peerCertSANs"),
}
_RUN_BY = {"kube-proxy": "daemonset/kube-proxy", "coredns": "deployment/coredns"}


def _only(generated: Any, given: Any) -> Any:
    """The part of a generated document that has the keys of the given one."""
    if isinstance(generated, dict) and isinstance(given, dict):
        return {key: _only(generated.get(key), value) for key, value in given.items()}
    if isinstance(generated, list) and isinstance(given, dict):  # Flags, which the inventory may give by name.
        return [flag for flag in generated if flag["name"] in given]
    if isinstance(given, list) and given and all(isinstance(flag, dict) and "name" in flag for flag in given):
        return _only(generated, {flag["name"]: flag for flag in given})
    return None if given is None else generated


@dataclass(frozen=True)
class OverrideEdits:
    """For one member of the cluster. The first control plane also edits what the cluster stores."""

    cluster: ClusterSpec
    node: NodeSpec
    snapshot: Snapshot
    stored: StoredConfig
    static_pods: Callable[[str], Mapping[str, Document]]
    """Has the node's kubeadm generate them from a config."""

    def conflicts(self) -> Iterator[str]:
        """What cannot change in place."""
        plane = self._host.kubernetes.control_plane
        for kind, live, edited in self._documents():
            for path in map(".".join, differences(live, edited)):
                is_the_same_server = path == "controlPlaneEndpoint" and self._is_the_server(edited.get(path))
                if not (is_the_same_server or can_change_in_place(kind, path)):
                    yield f"kubeadm.{kind}.{re.sub(r'(Args[.][^.]+).*', lambda m: m[1], path)} cannot change in place"
        is_given = dig(self.cluster.kubeadm, "InitConfiguration", "localAPIEndpoint", "bindPort")
        if plane and is_given and plane.port != self.cluster.api_port:
            yield "kubeadm.InitConfiguration.localAPIEndpoint.bindPort cannot change in place"

    def reconfiguration(self) -> Reconfiguration | None:
        is_lead = self.node.host == self.cluster.first_control_plane.host
        stored = {kind: self._edited(kind, live) for kind, live in self.stored.documents.items()}
        changed = {kind: new for kind, new in stored.items() if is_lead and new != self.stored.documents[kind]}
        files, certificates = dict(self._files()), tuple(self._certificates(stored))
        seen = self.snapshot.cluster.nodes.get(self.node.name) if self.snapshot.cluster else None
        old, new = (self._registration(one.kubeadm)["nodeRegistration"] for one in (self._applied, self._wanted))
        on_node = tuple(node_edits(self.node, seen, old, new)) if seen else ()
        if not (files or changed or certificates or on_node or self._applied != self._wanted):
            return None
        config = [kubeadm_config.own_address(self.cluster, self.node), stored.get("ClusterConfiguration")]
        return Reconfiguration(
            files=files,
            stored={kind: yaml.safe_dump(document) for kind, document in changed.items()},
            certificates=certificates,
            config=yaml.safe_dump_all(config),
            images=dict(self._images(changed)),
            on_node=on_node,
            record=self._wanted,
        )

    @property
    def _host(self) -> HostFacts:
        return self.snapshot.hosts[self.node.host]

    @cached_property
    def _applied(self) -> AppliedOverrides:
        return applied_on(self._host, self.snapshot.hosts[self.cluster.first_control_plane.host])

    @cached_property
    def _wanted(self) -> AppliedOverrides:
        return record_of(self.cluster, self._applied.ran_init)

    @property
    def _own_kind(self) -> KubeadmKind:
        return "InitConfiguration" if self._applied.ran_init else "JoinConfiguration"

    def _carry(self, generate: Callable[[ClusterSpec], Any], live: Any, named: Any = None) -> Any:
        """Follow the inventory's edits. Then put back what was changed by hand under a key that it has.

        `named` is what the inventory sets outright, since a value that equals the default makes no difference to see.
        """
        every: tuple[Overrides, ...] = ({}, self._applied.kubeadm, self._wanted.kubeadm)
        plain, applied, wanted = (generate(replace(self.cluster, kubeadm=overrides)) for overrides in every)
        edited = carried(applied, wanted, live, insist=False)
        return carried(None, named, carried(plain, wanted, edited, insist=True), insist=True)

    def _generated(self, kind: KubeadmKind, cluster: ClusterSpec, on_node: bool) -> Document:
        domain = dig(self.stored.documents, "ClusterConfiguration", "networking", "dnsDomain")
        resolvers = "/run/systemd/resolve/resolv.conf" if on_node and self.node.has_systemd_resolved else None
        # kubeadm prints its defaults for a cluster on the default ranges.
        worked_out: Mapping[str, Document] = {
            "KubeletConfiguration": {
                "clusterDNS": [str(cluster.service_cidr[10])],
                "clusterDomain": domain,
                "resolvConf": resolvers,
            },
            "KubeProxyConfiguration": {"clusterCIDR": str(cluster.pod_cidr)},
        }
        defaults = merged(self.stored.defaults.get(kind, {}), worked_out.get(kind, {}))
        return merged(defaults, kubeadm_config.shared_documents(cluster, cluster.kubernetes)[kind])

    def _edited(self, kind: KubeadmKind, live: Document, on_node: bool = False) -> Document:
        named = _only(self._generated(kind, self.cluster, on_node), self.cluster.kubeadm.get(kind))
        edited: Document = self._carry(lambda cluster: self._generated(kind, cluster, on_node), live, named)
        if kind == "ClusterConfiguration" and self.cluster.endpoint and not edited.get("controlPlaneEndpoint"):
            # The first control plane's own address. kubeadm lets no other join until the cluster names an endpoint.
            return edited | {"controlPlaneEndpoint": str(self.cluster.endpoint)}
        return edited

    def _documents(self) -> Iterator[tuple[KubeadmKind, Document, Document]]:
        for kind, live in self.stored.documents.items():
            yield kind, live, self._edited(kind, live)
        if APPLIED_OVERRIDES in self._host.files:  # Nothing else says how a node was joined.
            old, new = (self._registration(record.kubeadm) for record in (self._applied, self._wanted))
            yield self._own_kind, old, new
        live_flags, edited_flags = (
            {"nodeRegistration": {"kubeletExtraArgs": dict(flag[2:].partition("=")[::2] for flag in flags)}}
            for flags in self._flags_now_and_edited()
        )
        yield self._own_kind, live_flags, edited_flags

    def _registration(self, overrides: Overrides) -> Document:
        return kubeadm_config.node_document(self._own_kind, replace(self.cluster, kubeadm=overrides), self.node)

    def _is_the_server(self, endpoint: str | None) -> bool:
        plane = self.snapshot.hosts[self.cluster.first_control_plane.host].kubernetes.control_plane
        server = f"https://{Endpoint.parse(endpoint)}" if endpoint else plane and plane.own_server
        return plane is not None and plane.server == server

    def _files(self) -> Iterator[tuple[str, str]]:
        files = self._host.files
        for name, path in self._static_pod_files():
            live = yaml.safe_load(files[path])
            edited = self._carry(partial(self._static_pod, name), live, self._named_flags(name))
            if edited != live:
                yield path, yaml.safe_dump(edited)
        live = yaml.safe_load(files.get(KUBELET_CONFIG, ""))
        if live and (edited := self._edited("KubeletConfiguration", live, on_node=True)) != live:
            yield KUBELET_CONFIG, yaml.safe_dump(edited)
        now, flags = self._flags_now_and_edited()
        if flags != now:
            line = f'KUBELET_KUBEADM_ARGS="{" ".join(flags)}"'
            yield KUBELET_FLAGS, _FLAGS.sub(lambda _: line, files[KUBELET_FLAGS])

    def _flags_now_and_edited(self) -> tuple[list[str], list[str]]:
        if not (found := _FLAGS.search(self._host.files.get(KUBELET_FLAGS, ""))):
            return [], []
        now = [flag for flag in re.split(r"\s+(?=--)", found[1].strip()) if flag]
        return now, self._carry(self._kubelet_flags, now)

    def _named_flags(self, pod: str) -> Document:
        kind: KubeadmKind = "ClusterConfiguration"
        config = _only(self._generated(kind, self.cluster, False), self.cluster.kubeadm.get(kind))
        names = {f"--{name}" for name, _ in flag_pairs(dig(config, *_SECTIONS[pod], "extraArgs"))}
        generated = self._static_pod(pod, replace(self.cluster, kubeadm=self._wanted.kubeadm))
        commands = (container["command"] for container in dig(generated, "spec", "containers", default=()))
        flags = [flag for command in commands for flag in command if flag.partition("=")[0] in names]
        return {"spec": {"containers": [{"name": pod, "command": flags}]}} if flags else {}

    def _static_pod_files(self) -> Iterator[tuple[str, str]]:
        records = (self._applied, self._wanted)
        paths = (path for one in records for path in differences(None, one.kubeadm.get("ClusterConfiguration")))
        if any(re.match(IN_STATIC_PODS, ".".join(path)) for path in paths):
            for name in _SECTIONS:
                if (path := f"{STATIC_PODS}/{name}.yaml") in self._host.files:
                    yield name, path

    def _static_pod(self, name: str, cluster: ClusterSpec) -> Document | None:
        config = kubeadm_config.cluster_configuration(cluster, cluster.kubernetes)
        pods = self.static_pods(yaml.safe_dump_all([kubeadm_config.own_address(self.cluster, self.node), config]))
        return pods.get(name)

    def _kubelet_flags(self, cluster: ClusterSpec) -> list[str]:
        flags = dig(self._registration(cluster.kubeadm), "nodeRegistration", "kubeletExtraArgs")
        return [f"--{name}={value}" for name, value in flag_pairs(flags)]

    def _certificates(self, edited: Overrides) -> Iterator[str]:
        """Those that have to be made again, for other names."""
        for name, path in _CERTIFICATES.items() if self.node.role is Role.CONTROL_PLANE else ():
            place: KeyPath = ("ClusterConfiguration", *path)
            is_new = dig(edited, *place) != dig(self.stored.documents, *place)
            if is_new or dig(self._applied.kubeadm, *place) != dig(self._wanted.kubeadm, *place):
                yield name

    def _images(self, changed: Overrides) -> Iterator[tuple[str, str]]:
        """Of kube-proxy and CoreDNS."""
        old, new = self.stored.documents.get("ClusterConfiguration"), changed.get("ClusterConfiguration")
        keys = {place[0] for place in differences(old, new)} if new else set()
        workloads = {workload.name for workload in self.snapshot.cluster.workloads} if self.snapshot.cluster else set()
        for name, workload in _RUN_BY.items():
            if name in workloads and ("imageRepository" in keys or (name == "coredns" and "dns" in keys)):
                yield workload, kubeadm_images(self.cluster, self.snapshot)[name]
