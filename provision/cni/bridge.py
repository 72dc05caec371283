"""The `bridge` network: the CNI reference plugins, plain routes between the nodes, and masquerade."""

import json
from collections.abc import Mapping
from ipaddress import IPv4Address, IPv4Network

from provision.model.paths import CNI_CONFIGS

NETWORK_NAME = "provision-bridge"
CONFIG = f"{CNI_CONFIGS}/10-provision-bridge.conflist"
SERVICE = "provision-bridge"
UNIT = f"/etc/systemd/system/{SERVICE}.service"
PROGRAM = f"/usr/local/sbin/{SERVICE}"
_WANTS = "/etc/systemd/system/multi-user.target.wants"
ROUTE_PROTOCOL = "241"  # A number that nobody has registered; it marks the routes as ours.

UNIT_TEXT = f"""\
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
ENABLE = f"mkdir -p {_WANTS}\nln -sf {UNIT} {_WANTS}/"
# systemd forgets a stopped unit by itself, unless it has read that link.
REMOVE = (
    f"systemctl stop {SERVICE}; rm -f {_WANTS}/{SERVICE}.service {UNIT}; "
    f'[ "$(systemctl show --property=LoadState --value {SERVICE})" = not-found ] || systemctl daemon-reload'
)


def config(node_range: IPv4Network, mtu: int) -> str:
    ipam = {"type": "host-local", "ranges": [[{"subnet": str(node_range)}]]}
    plugins = [
        {"type": "bridge", "bridge": "cni0", "isDefaultGateway": True, "hairpinMode": True, "mtu": mtu, "ipam": ipam},
        {"type": "portmap", "capabilities": {"portMappings": True}},
    ]
    return json.dumps({"cniVersion": "0.4.0", "name": NETWORK_NAME, "plugins": plugins}, indent=2) + "\n"


def program(pod_cidr: IPv4Network, other_nodes: Mapping[IPv4Network, IPv4Address]) -> str:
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
