"""The networks of the computer that provision runs on."""

import json
import shutil
import subprocess
from ipaddress import IPv4Interface

import ifaddr

from provision.facts.networking import parse_routes
from provision.model.host_facts import Route


def laptop_routes() -> tuple[Route, ...]:
    """The networks of its addresses and, on Linux, its other routes too."""
    attached = tuple(
        Route(interface.network, adapter.nice_name, source=interface.ip)
        for adapter in ifaddr.get_adapters()
        for address in adapter.ips
        if isinstance(address.ip, str)
        for interface in [IPv4Interface((address.ip, address.network_prefix))]
    )
    if not (ip := shutil.which("ip") or shutil.which("ip", path="/usr/sbin:/sbin")):
        return attached
    listing = subprocess.run([ip, "-json", "-4", "route", "show", "table", "all"], capture_output=True, check=False)
    try:
        return attached + parse_routes(json.loads(listing.stdout))
    except ValueError:  # Some other program called ip.
        return attached
