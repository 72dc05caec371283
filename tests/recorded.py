"""Snapshots recorded from a sandbox of cp1, w1 and w2, and ways to vary them."""

import gzip
from dataclasses import replace
from ipaddress import IPv4Interface, IPv4Network
from pathlib import Path

from pydantic import TypeAdapter

from provision.addons.base import AddonFacts
from provision.decide.addons import AddonChooser
from provision.decide.cluster import decide
from provision.doctor.report import from_json
from provision.lab.loading import load_inventory
from provision.model.host_facts import Link, Route
from provision.model.snapshot import Snapshot
from provision.model.upstream import NEWEST_IN_SANDBOX

ROOT = Path(__file__).parent.parent
REPORTS = ROOT / "tests" / "data" / "reports"
HOSTS = "control_planes: [cp1]\nworkers: [w1, w2]\n"


def snapshot(name):
    return TypeAdapter(Snapshot).validate_json((ROOT / "tests" / "data" / f"{name}.json").read_bytes())


def with_host(seen, name, **changes):
    return replace(seen, hosts={**seen.hosts, name: replace(seen.hosts[name], **changes)})


def with_route(seen, name, network, link="tun0"):
    return with_host(seen, name, routes=(*seen.hosts[name].routes, Route(IPv4Network(network), link)))


def with_link(seen, name, link, address, kind="ether"):
    added = Link(link, kind, 1500, True, (IPv4Interface(address),))
    return with_host(seen, name, links={**seen.hosts[name].links, link: added})


def with_file(seen, name, path, text):
    return with_host(seen, name, files={**seen.hosts[name].files, path: text})


def arguments_of(play, step, host, variables):
    return step.arguments(variables.scope(play, step.around, host))


def inventory(folder, text):
    path = folder / "inventory.yml"
    path.write_text(text, encoding="utf-8")
    return load_inventory(path, {}).model_copy(update={"default_kubernetes": NEWEST_IN_SANDBOX})  # As recorded.


def decision(folder, seen, cluster="", hosts=HOSTS, laptop=(), extra="", **options):
    routes = [Route(IPv4Network(network), "wlan0") for network in laptop]
    return decide(inventory(folder, f"cluster: {{{cluster}}}\n{hosts}{extra}"), seen, routes, **options)


def addon_decision(folder, seen, addons=None, found=None, in_use=(), cluster="cni: bridge", extra="", **options):
    extra += f"addons: {addons}\n" if addons else ""
    decided = decision(folder, seen, cluster, extra=extra, **options)
    wanted = load_inventory(folder / "inventory.yml", {}).addons
    return AddonChooser(decided, wanted, seen, found or AddonFacts(), lambda _: in_use).decided()


def report_text(name):
    """Reports recorded from real nodes, as CODE.HOST[.VARIANT], or healthy.VARIANT."""
    return gzip.decompress((REPORTS / f"{name}.json.gz").read_bytes()).decode()


def examination(name="healthy.flannel"):
    return from_json(name, report_text(name))


def varied(value, path, new):
    """A copy with one part replaced. `path` has fields and keys, with | between; `new` may be a function of the old."""
    if not path:
        return new(value) if callable(new) else new
    key, _, rest = path.partition("|")
    if isinstance(value, dict):
        return {**value, key: varied(value.get(key), rest, new)}
    return replace(value, **{key: varied(getattr(value, key), rest, new)})


def with_changes(seen, changes):
    for path, new in changes.items():
        seen = varied(seen, path, new)
    return seen
