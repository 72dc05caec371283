"""The `bridge` network: the CNI reference plugins, plain routes between the nodes, and masquerade."""

import json
from collections.abc import Iterator, Mapping
from ipaddress import IPv4Address, IPv4Network

from provision.cni.base import Footprint, PodNetwork, cni_state
from provision.model.change import Change, NotYetError, ensure_file, now_or_later
from provision.model.host_facts import HostFacts
from provision.model.paths import CNI_CONFIGS
from provision.model.snapshot import Snapshot
from provision.model.spec import ClusterSpec, NodeSpec

NETWORK_NAME = "provision-bridge"
CONFIG = f"{CNI_CONFIGS}/10-provision-bridge.conflist"
SERVICE = "provision-bridge"
UNIT = f"/etc/systemd/system/{SERVICE}.service"
PROGRAM = f"/usr/local/sbin/{SERVICE}"
_WANTS = "/etc/systemd/system/multi-user.target.wants"
ROUTE_PROTOCOL = "241"  # A number that nobody has registered; it marks the routes as ours.
_UNIT_TEXT = f"""\
[Unit]
Description=Routes and masquerade for the cluster's pods
Wants=network-online.target
After=network-online.target firewalld.service ufw.service
Before=kubelet.service

[Service]
ExecStartPre={PROGRAM} start
ExecStart={PROGRAM} watch
Restart=always
RestartSec=2

[Install]
WantedBy=multi-user.target
"""
# `systemctl enable` makes this link too, but then has systemd read all its units again, which a new one does not need.
_ENABLE = f"mkdir -p {_WANTS}\nln -sf {UNIT} {_WANTS}/"
# systemd forgets a stopped unit by itself, unless it has read that link.
REMOVE = (
    f"systemctl stop {SERVICE}; rm -f {_WANTS}/{SERVICE}.service {UNIT}; "
    f'[ "$(systemctl show --property=LoadState --value {SERVICE})" = not-found ] || systemctl daemon-reload'
)


class Bridge(PodNetwork):
    uses_bridge = True
    needs_one_subnet = True
    own_config = CONFIG
    saved_files = (CONFIG, PROGRAM, UNIT)
    resume = f"if [ -e {UNIT} ]; then\n{_ENABLE}\nsystemctl start {SERVICE}\nfi"
    footprint = Footprint(
        links={"cni0": "bridge"},
        route_protocols=(ROUTE_PROTOCOL,),
        paths=(UNIT, PROGRAM, *cni_state(NETWORK_NAME)),
        chains=("PROVISION-FORWARD", "PROVISION-POSTROUTING"),
    )

    def node_config(self, node_range: IPv4Network, mtu: int) -> str:
        ipam = {"type": "host-local", "ranges": [[{"subnet": str(node_range)}]]}
        plugins = [
            {
                "type": "bridge",
                "bridge": "cni0",
                "isDefaultGateway": True,
                "hairpinMode": True,
                "mtu": mtu,
                "ipam": ipam,
            },
            {"type": "portmap", "capabilities": {"portMappings": True}},
        ]
        return json.dumps({"cniVersion": "0.4.0", "name": NETWORK_NAME, "plugins": plugins}, indent=2) + "\n"

    def set_up_node(
        self, host: HostFacts, node: NodeSpec, cluster: ClusterSpec, snapshot: Snapshot
    ) -> Iterator[Change]:
        def routes_now(now: Snapshot) -> str:
            others = dict(share for name, share in _shares(cluster, now).items() if name != node.name)
            return _program(cluster.pod_cidr, others)

        def config_now(now: Snapshot) -> str:
            return self.node_config(_share(node, now)[0], cluster.mtu)

        routes = now_or_later("each node's pod range", routes_now, snapshot)
        own = now_or_later(f"the pod range of {node.name}", config_now, snapshot)
        # As with any pod network, the host goes on changing by itself from here, so its facts are not read again.
        writes = [
            *ensure_file(host, PROGRAM, routes, mode=0o755, by_hand="", outdates="nothing"),
            *ensure_file(host, UNIT, _UNIT_TEXT, by_hand="", outdates="nothing"),
        ]
        yield from writes
        service = host.service(SERVICE)
        has_rules = any("-j PROVISION-POSTROUTING" in saved for saved in host.network_state.iptables.values())
        if writes or not (service.enabled and service.active and has_rules):
            reload = ["systemctl daemon-reload"] if service.exists else []
            start = "\n".join([_ENABLE, *reload, f"systemctl restart {SERVICE}"])
            yield Change(start, "start routing to the other nodes' pods", by_playbook="bridge.yml", outdates="nothing")
        # Last, since pods start as soon as this file is there.
        yield from ensure_file(host, CONFIG, own, by_hand="" if writes else None, outdates="cluster")


BRIDGE = Bridge("bridge")


def _program(pod_cidr: IPv4Network, other_nodes: Mapping[IPv4Network, IPv4Address]) -> str:
    routes = "".join(f"    route {network} {address}\n" for network, address in sorted(other_nodes.items()))
    return f"""\
#!/bin/sh
# Written by provision.
route() {{ ip route add "$1" via "$2" proto {ROUTE_PROTOCOL} 2> /dev/null; }}
routes() {{
{routes}    true
}}
# Appended, so the host's own rules come first and only its default policy is overruled.
chain() {{
    iptables -w -t $1 -N PROVISION-$2 2> /dev/null || iptables -w -t $1 -F PROVISION-$2
    iptables -w -t $1 -C $2 -j PROVISION-$2 2> /dev/null || iptables -w -t $1 -A $2 -j PROVISION-$2
}}

if [ "$1" = start ]; then
    set -e
    chain filter FORWARD
    iptables -w -A PROVISION-FORWARD -s {pod_cidr} -j ACCEPT
    iptables -w -A PROVISION-FORWARD -d {pod_cidr} -j ACCEPT
    chain nat POSTROUTING
    iptables -w -t nat -A PROVISION-POSTROUTING -s {pod_cidr} ! -d {pod_cidr} -j MASQUERADE
    set +e
    ip route flush proto {ROUTE_PROTOCOL}
    routes
else
    # Network managers drop routes that are not theirs, and so does a link that goes down. Put them back.
    ip -4 monitor route | {{ routes; while read -r event; do routes; done; }}
fi
"""


def _share(node: NodeSpec, snapshot: Snapshot) -> tuple[IPv4Network, IPv4Address]:
    seen = snapshot.cluster.nodes.get(node.name) if snapshot.cluster else None
    if not (seen and seen.pod_cidr):
        raise NotYetError
    return seen.pod_cidr, node.node_ip


def _shares(cluster: ClusterSpec, snapshot: Snapshot) -> dict[str, tuple[IPv4Network, IPv4Address]]:
    """Each node's pod range and address. Nodes that the inventory does not list keep their routes."""
    return _known_shares(snapshot) | {node.name: _share(node, snapshot) for node in cluster.nodes}


def _known_shares(snapshot: Snapshot) -> dict[str, tuple[IPv4Network, IPv4Address]]:
    seen = snapshot.cluster.nodes.values() if snapshot.cluster else ()
    return {node.name: (node.pod_cidr, node.address) for node in seen if node.pod_cidr and node.address}
