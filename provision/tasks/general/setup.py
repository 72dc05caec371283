"""The facts that playbooks know as `ansible_*`."""

import base64
import json
import re
from datetime import UTC, datetime
from ipaddress import IPv4Interface
from typing import Any

from provision.engine.target import Target
from provision.engine.task import Values, task
from provision.files.package import script_in

_NAMES = {"rhel": "RedHat", "centos": "CentOS", "almalinux": "AlmaLinux", "ol": "OracleLinux", "amzn": "Amazon"}
_NAMES |= {"altlinux": "Altlinux"}
_FAMILIES = {"debian": "Debian", "ubuntu": "Debian", "rhel": "RedHat", "fedora": "RedHat", "suse": "Suse"}
_MEMORY = ("MemTotal", "MemFree", "SwapTotal", "SwapFree")
_TIMES = {"date": "%Y-%m-%d", "time": "%H:%M:%S", "year": "%Y", "month": "%m", "day": "%d", "hour": "%H"}
_TIMES |= {"minute": "%M", "second": "%S", "iso8601_basic_short": "%Y%m%dT%H%M%S", "tz_offset": "%z"}


@task(other_names=("gather_facts",), effect="facts")
def setup(target: Target) -> Values:
    """Read the host's facts again. A play does that when it starts, unless it says `gather_facts: false`."""
    _, *pieces = re.split(r"\n@@(\w+)\n", target.read(script_in("tasks.general", "setup.sh")).text)
    parts = dict(zip(pieces[::2], map(str.strip, pieces[1::2]), strict=True))
    system, nodename, kernel, architecture = parts["uname"].split()
    fqdn, cpus = parts["fqdn"] or nodename, int(parts["cpus"] or 0)
    facts: Values = {"system": system, "kernel": kernel, "architecture": architecture, "machine": architecture}
    facts |= {"nodename": nodename, "hostname": nodename.partition(".")[0], "fqdn": fqdn}
    facts |= {"domain": fqdn.partition(".")[2], "processor_vcpus": cpus, "service_mgr": parts["init"]}
    facts["pkg_mgr"] = parts["manager"].rpartition("/")[2].removesuffix("-get") or "unknown"
    for name, kilobytes in re.findall(rf"(?m)^({'|'.join(_MEMORY)}): *(\d+)", parts["memory"]):
        facts[f"{name.lower()}_mb"] = int(kilobytes) // 1024
    if len(account := parts["user"].split(":")) == 7:
        facts |= {"user_id": account[0], "user_uid": int(account[2]), "user_gid": int(account[3])}
        facts |= {"user_dir": account[5], "user_shell": account[6]}
    entries = base64.b64decode(parts["environment"]).decode(errors="replace").split("\0")
    facts["env"] = dict(entry.split("=", 1) for entry in entries if "=" in entry)
    facts["date_time"] = _date_time(*parts["time"].split())
    network = _network(json.loads(parts["addresses"] or "[]"), json.loads(parts["route"] or "[]"))
    return {"host_facts": facts | _distribution(parts["os"], parts["debian"]) | network}


def _distribution(os_release: str, debian_version: str) -> Values:
    release = {key: value.strip("\"'") for key, value in re.findall(r"(?m)^(\w+)=(.*)", os_release)}
    own, version = release.get("ID", "linux"), release.get("VERSION_ID", "NA")
    name, kin = _NAMES.get(own, own.capitalize()), [own, *release.get("ID_LIKE", "").split()]
    codename = release.get("VERSION_CODENAME") or "".join(re.findall(r"\((.*)\)", release.get("VERSION", ""))) or "NA"
    return {
        "distribution": name,
        "distribution_version": debian_version if own == "debian" and debian_version[:1].isdigit() else version,
        "distribution_major_version": version.partition(".")[0],
        "distribution_release": codename,
        "os_family": next((_FAMILIES[other] for other in kin if other in _FAMILIES), name),
        "lsb": {"id": name, "codename": codename, "release": version, "major_release": version.partition(".")[0]},
    }


def _network(links: list[dict[str, Any]], routes: list[dict[str, Any]]) -> Values:
    facts: Values = {"interfaces": [link["ifname"] for link in links], "all_ipv4_addresses": [], "default_ipv4": {}}
    for link in links:
        card = {"device": link["ifname"], "mtu": link.get("mtu"), "active": "UP" in link.get("flags", ())}
        card |= {"macaddress": link["address"]} if link.get("link_type") == "ether" else {}
        for entry in (entry for entry in link.get("addr_info", ()) if entry.get("family") == "inet"):
            own = IPv4Interface(f"{entry['local']}/{entry['prefixlen']}")
            address = {"address": str(own.ip), "netmask": str(own.netmask), "prefix": str(entry["prefixlen"])}
            address["network"] = str(own.network.network_address)
            card.setdefault("ipv4", address)
            facts["all_ipv4_addresses"] += [] if own.is_loopback else [str(own.ip)]
            for route in (route for route in routes if route.get("prefsrc") == str(own.ip)):
                way = {"interface": route["dev"], "gateway": route.get("gateway"), "mtu": card["mtu"]}
                facts["default_ipv4"] = {**address, **way, "macaddress": card.get("macaddress")}
        facts.setdefault(re.sub("[-:]", "_", link["ifname"]), card)
    return facts


def _date_time(epoch: str, offset: str) -> dict[str, str]:
    moment = datetime.fromtimestamp(int(epoch), UTC)
    local = moment.astimezone(datetime.strptime(offset, "%z").tzinfo)
    shown = {name: f"{local:{form}}" for name, form in _TIMES.items()}
    return shown | {"epoch": epoch, "iso8601": f"{moment:%Y-%m-%dT%H:%M:%SZ}"}
