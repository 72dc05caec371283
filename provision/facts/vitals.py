"""Run the vitals script on a host, and parse what it prints."""

import base64
import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address

from cryptography import x509

from provision.cni.networks import NETWORKS, TUNNELS
from provision.facts.components import parse_containerd, parse_kubelet, parse_static_pods, proxy_variables
from provision.facts.etcd import parse_members
from provision.facts.firewall import parse_chains
from provision.facts.logs import last_errors
from provision.facts.sections import Sections, read_sections
from provision.model.documents import dig
from provision.model.examination import Certificate, Disk, Kernel, Kubeconfig, ListeningPort, Vitals
from provision.model.host_facts import HostFacts
from provision.remote.shell import Shell

_SMALLER_PACKETS = (1400, 1350, 1300, 1250, 1200, 1100, 1000, 576, 84)


@dataclass(frozen=True)
class Targets:
    """What a host tries to reach."""

    urls: Sequence[str]
    neighbour: IPv4Address | None
    mtu: int


def observe_vitals(shell: Shell, host: HostFacts, targets: Targets) -> Vitals:
    sizes = [targets.mtu, *(size for size in _SMALLER_PACKETS if size < targets.mtu)] if targets.neighbour else []
    sections = read_sections(
        shell,
        "vitals.sh",
        "read the vitals",
        URLS=" ".join(targets.urls),
        PING_TARGET=str(targets.neighbour),
        PING_SIZES=" ".join(map(str, sizes)),
        VXLAN_LINKS=" ".join(name for name, tunnel in TUNNELS.items() if tunnel.port),
        PLUGIN_KUBECONFIGS=" ".join(network.plugin_kubeconfig for network in NETWORKS.values()),
    )
    return parse_vitals(sections, host)


def parse_vitals(sections: Sections, host: HostFacts) -> Vitals:
    flag_files = {path: text for path, text in sections.texts.items() if path.startswith("/")}
    units = (unit for unit in sections.blocks("units") if "Id" in unit)
    network = sections.rows("network")
    etcd = {row[0]: " ".join(row[1:]) for row in network}
    etcd_status = etcd.get("maintenance/status", "")
    # A log may repeat a proxy's password with nothing to mark it as one.
    passwords = re.findall(r"(?im)^\w+_proxy=(?:\w+://)?[^:/]*:(.{6,})@", sections.text("units"))
    logs = sections.under("log") | sections.under("journal")
    return Vitals(
        now=float(sections.text("clock") or 0),
        kernel=_kernel(sections),
        proxies={unit["Id"].removesuffix(".service"): proxy_variables(unit) for unit in units},
        runtime_answers="containerd_plugins" in sections.texts,
        containerd=parse_containerd(sections),
        cri_sockets=tuple(sections.text("cri_sockets").split()),
        kubelet=parse_kubelet(sections, host, flag_files),
        static_pods=parse_static_pods(host),
        processes={row[0].replace("controller", "controller-manager"): row[1] for row in sections.rows("processes")},
        listeners=tuple(ListeningPort(int(row[0]), " ".join(row[2:]), row[1]) for row in sections.rows("listeners")),
        disks=tuple(_disk(row[0], *map(int, row[1:])) for row in sections.rows("disks")),
        authority=authority_digest(host.kubernetes.ca_certificate or ""),
        certificates=parse_certificates(sections),
        kubeconfigs=parse_kubeconfigs(sections),
        cni_programs={row[0]: tuple(row[1:]) for row in sections.rows("cni_programs")},
        cni_config_changed=float(sections.text("cni_config_changed").strip() or 0),
        cni_token_is_refused=["token", "refused"] in network,
        managed_links={row[0]: row[-1] for row in sections.rows("managed_links")},
        chains=parse_chains(host.network_state.iptables, dig(sections.json("nftables"), "nftables", default=[])),
        unresolved_server=next((row[1] for row in network if row[0] == "unresolved"), ""),
        answers={r[1]: int(r[2]) if float(r[3]) else None for r in network if r[0] == "answer" and len(r) == 4},
        pings={int(row[1]): row[2] == "ok" for row in network if row[0] == "ping"},
        etcd_members=tuple(parse_members(etcd.get("cluster/member/list", ""))),
        etcd_alarms=tuple(dict.fromkeys(re.findall(r"alarm:([A-Z]+)", etcd_status))),
        etcd_bytes=int(size[1]) if (size := re.search(r'"dbSize": ?"(\d+)', etcd_status)) else 0,
        etcd_file_is_damaged="damaged" in sections.text("etcd_file"),
        logs={name: last_errors(text, passwords) for name, text in logs.items()},
        files=flag_files,
        unknown=tuple(name for name in sections.unknown if not name.startswith("log ")),
    )


def _disk(path: str, free: int, blocks: int, block_size: int, free_inodes: int, inodes: int) -> Disk:
    inodes_percent = 100 * free_inodes // inodes if inodes else 100  # Btrfs counts none.
    return Disk(path, free * block_size >> 20, 100 * free // max(blocks, 1), inodes_percent)


def _kernel(sections: Sections) -> Kernel:
    values = next(sections.blocks("kernel"))

    def number(name: str) -> int:
        return int(values.get(name) or 0)

    turned_off = (line.partition(":") for line in sections.text("sysctls_turned_off").splitlines())
    return Kernel(
        in_container="in_container" in values,
        seconds_since_boot=number("seconds_since_boot"),
        machine_id=values.get("machine_id", ""),
        lacks_vxlan="lacks_vxlan" in values,
        inotify_used=number("inotify_used"),
        inotify_limit=number("inotify_limit"),
        oom_kills=number("oom_kills"),
        udp_checksum_errors=number("udp_checksum_errors"),
        offloading_links=tuple(values.get("offloading_links", "").split()),
        pressure={k.removeprefix("pressure_"): float(v) for k, v in values.items() if k.startswith("pressure_")},
        selinux_denials=tuple(sections.text("selinux_denials").splitlines()),
        sysctls_turned_off={path: line for path, _, line in turned_off},
    )


def authority_digest(pem: str) -> str:
    return hashlib.sha256("".join(pem.split()).encode(errors="replace")).hexdigest()[:12] if pem else ""


def parse_certificates(sections: Sections) -> dict[str, Certificate]:
    """By the file that holds each, which may be a kubeconfig."""
    embedded = {path: _decoded(values.get("client-certificate-data")) for path, values in _entries(sections).items()}
    certificates = {}
    for path, pem in (sections.under("certificate") | embedded).items():
        with suppress(ValueError):
            parsed = x509.load_pem_x509_certificate(pem.encode(errors="replace"))
            names = [e.value for e in parsed.extensions if isinstance(e.value, x509.SubjectAlternativeName)]
            certificates[path] = Certificate(
                parsed.not_valid_before_utc.timestamp(),
                parsed.not_valid_after_utc.timestamp(),
                tuple(str(name.value) for extension in names for name in extension),
            )
    return certificates


def parse_kubeconfigs(sections: Sections) -> dict[str, Kubeconfig]:
    return {
        path: Kubeconfig(
            server=values.get("server", ""),
            authority=authority_digest(_decoded(values.get("certificate-authority-data"))),
            token_id=values.get("token_id", ""),
            certificate_file=values.get("client-certificate", ""),
        )
        for path, values in _entries(sections).items()
    }


def _entries(sections: Sections) -> dict[str, dict[str, str]]:
    return {path: next(sections.blocks(f"kubeconfig {path}")) for path in sections.under("kubeconfig")}


def _decoded(data: str | None) -> str:
    with suppress(ValueError):
        return base64.b64decode(data or "").decode()
    return ""
