"""etcd's members, and whether each is healthy."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from urllib.parse import urlsplit

from provision.model.snapshot import EtcdMember
from provision.remote.shell import Shell

_PKI = "/etc/kubernetes/pki/etcd"
_CURL = (
    f"curl -fsS --noproxy '*' --cacert {_PKI}/ca.crt --cert {_PKI}/healthcheck-client.crt "
    f"--key {_PKI}/healthcheck-client.key"
)
# `etcd PATH JSON` calls the member on this host. Hosts have curl, and seldom etcdctl.
ETCD = f'etcd() {{ {_CURL} -m 10 "https://127.0.0.1:2379/v3/cluster/member/$1" -d "$2"; }}'
# The same for any part of etcd's API, some of which take long.
ETCD_API = f'etcd_api() {{ {_CURL} -m 300 "https://127.0.0.1:2379/v3/$1" -d "$2"; }}'
_LOOK = f"""\
{ETCD}
members=$(etcd list {{}})
echo "$members"
for url in $(echo "$members" | grep -o 'https://[0-9.]*:2379'); do
    {{ {_CURL} -m 3 "$url/health" 2> /dev/null | grep -q '"health":"true"' && echo "$url"; }} &
done
wait"""


def observe_etcd(control_plane: Shell) -> tuple[EtcdMember, ...]:
    """Empty if this host's own member does not answer. Without a quorum it does, and none is healthy."""
    answer, *urls = control_plane.run(_LOOK, check=False, log_as="ask etcd for its members").text.splitlines() or [""]
    healthy = {urlsplit(url).hostname for url in urls}
    return tuple(replace(member, healthy=member.address in healthy) for member in parse_members(answer))


def parse_members(answer: str) -> Iterator[EtcdMember]:
    with suppress(ValueError, LookupError):
        for member in json.loads(answer)["members"]:
            address = urlsplit(member["peerURLs"][0]).hostname or ""
            yield EtcdMember(member["ID"], member.get("name", ""), address, member.get("isLearner", False))
