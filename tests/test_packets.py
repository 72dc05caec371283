from ipaddress import IPv4Address

import pytest

from provision.doctor.packets import Packet, blocks
from provision.facts.firewall import parse_chains

TUNNEL = Packet("input", IPv4Address("192.168.56.10"), IPv4Address("192.168.56.11"), "udp", 8472, link_in="eth1")


def blocked_by(rules, policy="ACCEPT"):
    lines = "".join(f"-A {rule}\n" for rule in rules)
    saved = (
        f"*filter\n:INPUT {policy} [0:0]\n:FORWARD DROP [0:0]\n:mine - [0:0]\n:KUBE-FIREWALL - [0:0]\n{lines}COMMIT\n"
    )
    return [
        block.rule.position if block.rule else "policy"
        for block in blocks(parse_chains({"iptables-nft": saved}, []), TUNNEL)
    ]


@pytest.mark.parametrize(
    ("rules", "policy", "expected"),
    [
        (["INPUT -j LOG", "INPUT -p udp -m udp --dport 8000:9000 -j REJECT --reject-with x"], "ACCEPT", [2]),
        (["INPUT -p udp -m multiport --dports 53,8472 -j DROP"], "ACCEPT", [1]),
        (["INPUT ! -s 10.0.0.0/8 -i eth+ -j DROP"], "ACCEPT", [1]),
        (["INPUT -p tcp -m tcp --dport 8472 -j DROP", "INPUT -i eth0 -j DROP"], "ACCEPT", []),
        (["INPUT -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT"], "DROP", ["policy"]),
        (['INPUT -s 192.168.56.0/24 -m comment --comment "not -j DROP" -j ACCEPT'], "DROP", []),
        (["INPUT -j mine", "mine -p udp -j RETURN", "mine -j DROP"], "ACCEPT", []),
        (["INPUT -j mine", "mine -j DROP"], "ACCEPT", [1]),
        (["INPUT -m length --length 1301:65535 -j DROP"], "ACCEPT", []),
        (["INPUT -m set --match-set friends src -j ACCEPT"], "DROP", []),
        (["INPUT -m set --match-set foes src -j mine", "mine -j DROP"], "ACCEPT", []),
        (["INPUT -j KUBE-FIREWALL", "KUBE-FIREWALL -m mark --mark 0x4000 -j ACCEPT"], "DROP", ["policy"]),
    ],
)
def test_only_a_certain_block_counts(rules, policy, expected):
    assert blocked_by(rules, policy) == expected
