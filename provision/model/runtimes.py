"""The container runtimes."""

from typing import Literal

Runtime = Literal["containerd", "cri-o", "docker"]

SOCKETS: dict[Runtime, str] = {
    "containerd": "unix:///run/containerd/containerd.sock",
    "cri-o": "unix:///var/run/crio/crio.sock",
    "docker": "unix:///var/run/cri-dockerd.sock",
}
# The program that the kubelet talks to.
PROGRAMS: dict[Runtime, str] = {"containerd": "containerd", "cri-o": "crio", "docker": "cri-dockerd"}
# The first pulls images, and the last answers the kubelet.
SERVICES: dict[Runtime, tuple[str, ...]] = {
    "containerd": ("containerd",),
    "cri-o": ("crio",),
    "docker": ("docker", "cri-docker"),
}


def runtime_at(endpoint: str) -> Runtime | None:
    """By the socket's name, since /run and /var/run are one folder."""
    return next((runtime for runtime, name in PROGRAMS.items() if endpoint.endswith(f"/{name}.sock")), None)
