"""How each runtime pulls an image."""

import re
import shlex
from collections.abc import Mapping
from urllib.parse import urlsplit

from provision.model.host_facts import HostFacts
from provision.model.paths import CONTAINERD_CONFIG
from provision.model.runtimes import SOCKETS, Runtime
from provision.tasks.containerd_config import hosts_directory
from provision.tasks.files import script_file


def mirror_location(url: str) -> str:
    """A mirror as the start of an image's name."""
    parts = urlsplit(url)
    return parts.netloc + re.sub(r"^/v2(?=/|$)", "", parts.path).rstrip("/")


def pull_command(host: HostFacts, runtime: Runtime, mirrors: Mapping[str, str]) -> str:
    """It takes one image as its last argument."""
    socket = SOCKETS[runtime]
    if runtime == "docker":
        return _docker_pull(mirrors)
    if "crictl" in host.programs:
        return f"crictl --runtime-endpoint {socket} --image-endpoint {socket} pull"
    if runtime == "cri-o":
        return f"sh -ec {shlex.quote(script_file('pull.sh', SOCKET=socket.removeprefix('unix://')))}"
    directory = hosts_directory(host.files.get(CONTAINERD_CONFIG, ""))
    return f"ctr --namespace k8s.io images pull --hosts-dir {shlex.quote(directory)}"


def _docker_pull(mirrors: Mapping[str, str]) -> str:
    """Docker knows no mirrors of other registries, so an image is pulled under the mirror's name and then renamed."""
    if not mirrors:
        return "docker pull"
    cases = "".join(
        f"{name}/*) copy={shlex.quote(mirror_location(url))}/${{0#*/}} ;;\n" for name, url in mirrors.items()
    )
    script = (
        f"copy=\ncase $0 in\n*@*) ;; # A digest cannot be renamed.\n{cases}esac\n"
        'if [ -n "$copy" ] && docker pull "$copy"; then docker tag "$copy" "$0"; docker rmi "$copy"\n'
        'else docker pull "$0"; fi'
    )
    return f"sh -ec {shlex.quote(script)}"
