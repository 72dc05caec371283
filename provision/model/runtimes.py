"""The container runtimes."""

from typing import Literal

Runtime = Literal["containerd", "cri-o", "docker"]

SOCKETS: dict[Runtime, str] = {
    "containerd": "unix:///run/containerd/containerd.sock",
    "cri-o": "unix:///var/run/crio/crio.sock",
    "docker": "unix:///var/run/cri-dockerd.sock",
}
