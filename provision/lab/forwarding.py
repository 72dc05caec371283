"""Bring a Service, a pod or the API to this computer's loopback, through SSH to a control plane."""

import json
import re
import socket
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from urllib.parse import urlsplit

import paramiko
import yaml
from paramiko.common import OPEN_FAILED_ADMINISTRATIVELY_PROHIBITED

from provision.facts.cluster import parse_pod
from provision.files.text import write_private
from provision.files.yaml_file import suggestion
from provision.lab.kubeconfig import local_kubeconfig
from provision.lab.session import Session
from provision.model.documents import Document, dig
from provision.model.errors import ClusterError, InputError, ProvisionError, UnreachableError
from provision.model.result import Forwarded, Progress
from provision.remote.kubectl import Kubectl
from provision.remote.shell import Shell
from provision.remote.ssh.tunnel import serving

_API = "api"
_KINDS = {
    name: kind
    for kind, short in (
        ("service", "svc"),
        ("pod", "po"),
        ("deployment", "deploy"),
        ("statefulset", "sts"),
        ("daemonset", "ds"),
    )
    for name in (kind, f"{kind}s", short)
}
_FRESH_SECONDS = 2  # A page's many requests share one look at the cluster.
_CONNECT_SECONDS = 15
_NO_CHANNEL = (paramiko.SSHException, OSError, EOFError)
_FIRST_UNPRIVILEGED, _PRIVILEGED_OFFSET = 1024, 8000


@dataclass(frozen=True)
class _Whereabouts:
    """Where the target is now."""

    address: str
    ports: Mapping[int, int]
    """Those that it declares, each with the port at that address."""
    names: Mapping[str, int] = field(default_factory=dict)
    has_other_ports: bool = False
    """A pod may listen on ports that it does not declare."""


@contextmanager
def forwarding(session: Session, target: str, ports: Sequence[str], namespace: str) -> Iterator[tuple[Forwarded, ...]]:
    way = _Way(session, _spelt_out(target), namespace)
    place = way.place()
    wanted = [_ports_in(text, place, way.target) for text in ports] or [(None, port) for port in place.ports]
    if not wanted:
        raise InputError(f"{way.target} declares no TCP port. Name the one that it listens on.")
    way.check_allowed(wanted[0][1])
    with ExitStack() as stack:
        forwarded = []
        for local, port in wanted:
            listener = stack.enter_context(_listen(local, port))
            stack.enter_context(serving(listener, partial(way.open, port)))
            forwarded.append(Forwarded(listener.getsockname()[1], way.target, port))
        if way.target == _API:
            file = session.workspace.forwarded_kubeconfig
            config = local_kubeconfig(way.shell(), None, session.inventory.cluster.name, ())
            detour = {"server": f"https://127.0.0.1:{forwarded[0].local_port}", "tls-server-name": "kubernetes"}
            config["clusters"][0]["cluster"] |= detour
            write_private(file, yaml.safe_dump(config, sort_keys=False).encode())
            forwarded[0] = replace(forwarded[0], kubeconfig=file)
        yield tuple(forwarded)


def _spelt_out(target: str) -> str:
    kind, _, name = target.rpartition("/")
    if (kind and kind.lower() not in _KINDS) or not re.fullmatch(r"[a-z0-9][a-z0-9.-]*", name):
        raise InputError(f"{target!r} cannot be forwarded. Write service/NAME, pod/NAME, deployment/NAME or api.")
    return _API if target == _API else f"{_KINDS[kind.lower() or 'service']}/{name}"


def _ports_in(text: str, place: _Whereabouts, target: str) -> tuple[int | None, int]:
    """The local one, if it is given, and the target's."""
    found = re.fullmatch(r"(?a)(?:(\d{0,5}):)?(?:(\d{1,5})|([a-z0-9-]+))", text)
    if not found or any(int(number or 0) > 65535 for number in found.groups()[:2]):
        raise InputError(
            f"{text!r} is not a port. Write it like 80, or like 8080:80 to choose the port on this computer."
        )
    port = int(found[2]) if found[2] else place.names.get(found[3])
    if not port or not (port in place.ports or place.has_other_ports):
        has = ", ".join(map(str, place.ports)) or "none"
        raise InputError(f"{target} has no TCP port {found[2] or found[3]}. It has: {has}.")
    return None if found[1] is None else int(found[1] or 0), port


def _listen(local: int | None, port: int) -> socket.socket:
    """With no wish, 80 becomes 8080, which needs no root, or else any port that is free."""
    if local is None:
        with suppress(OSError):
            return socket.create_server(
                ("127.0.0.1", port + _PRIVILEGED_OFFSET if port < _FIRST_UNPRIVILEGED else port)
            )
    try:
        return socket.create_server(("127.0.0.1", local or 0))
    except OSError as error:
        reason = (error.strerror or "").partition(" (while")[0]
        raise InputError(f"Cannot listen on port {local} of this computer: {reason}. Choose another.") from None


@dataclass
class _Way:
    """Each connection finds the target anew, over an SSH connection that is opened again if it was lost."""

    session: Session
    target: str
    namespace: str
    _known: _Whereabouts | None = None
    _looked: float = 0
    _through: str = ""
    _trouble: str = ""
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def shell(self) -> Shell:
        """The last one that answered goes first, so that a dead one is waited for only once."""
        *others, last = sorted(self.session.fleet.values(), key=lambda shell: shell.name != self._through)
        for shell in others:
            with suppress(UnreachableError):
                shell.connect()
                break
        else:
            shell = last
        self._through = shell.name
        return shell

    def place(self) -> _Whereabouts:
        with self._lock:
            if not self._known or time.monotonic() - self._looked > _FRESH_SECONDS:
                try:
                    self._known = self._find()
                except _NoAnswer:
                    if not self._known:  # Otherwise pods may well run on without their API server.
                        raise
                self._looked = time.monotonic()
            return self._known

    def check_allowed(self, port: int) -> None:
        try:
            self._channel(port).close()
        except _NO_CHANNEL as error:  # Any other failure may pass: a pod may be starting.
            if getattr(error, "code", None) == OPEN_FAILED_ADMINISTRATIVELY_PROHIBITED:
                name = self.shell().name
                raise UnreachableError(
                    f"{name} forbids forwarding. Its sshd needs AllowTcpForwarding yes.", [name]
                ) from None

    def open(self, port: int) -> paramiko.Channel | None:
        try:
            channel = self._channel(port)
        except ProvisionError as error:
            self._tell(error.message)
            return None
        except _NO_CHANNEL:
            self._tell(f"{self.target} does not answer on port {port}.")
            return None
        self._tell("")
        return channel

    def _tell(self, trouble: str) -> None:
        """Only when it changes."""
        if trouble != self._trouble:
            self.session.reporter.emit(Progress(trouble or f"{self.target} answers again."))
        self._trouble = trouble

    def _channel(self, port: int) -> paramiko.Channel:
        place = self.place()
        destination = place.address, place.ports.get(port, port)
        return self.shell().connect().open_channel("direct-tcpip", destination, ("", 0), timeout=_CONNECT_SECONDS)

    def _find(self) -> _Whereabouts:
        if self.target == _API:
            server = urlsplit(self._kubectl("config", "view", "--minify", "--output=jsonpath={..server}"))
            return _Whereabouts(server.hostname or "", {server.port or 443: server.port or 443})
        item = json.loads(self._kubectl("get", self.target, "--output=json", "--ignore-not-found") or "null")
        if not item:
            kind, _, name = self.target.partition("/")
            hint = suggestion(name, self._kubectl("get", kind, "--output=jsonpath={.items[*].metadata.name}").split())
            raise InputError(f"There is no {self.target} in the namespace {self.namespace}.{hint}")
        if item["kind"] == "Service":
            return self._service(item)
        pod = item if item["kind"] == "Pod" else self._pod_of(dig(item, "spec", "selector", "matchLabels"))
        if dig(pod, "status", "phase") != "Running":
            raise ClusterError(f"{self.target} is not running: it is {dig(pod, 'status', 'phase')}.")
        names, numbers = _tcp_ports(pod)
        return _Whereabouts(pod["status"]["podIP"], {number: number for number in numbers}, names, has_other_ports=True)

    def _service(self, service: Document) -> _Whereabouts:
        spec = service["spec"]
        ports = [port for port in spec.get("ports", ()) if port["protocol"] == "TCP"]
        names = {port["name"]: port["port"] for port in ports if "name" in port}
        if spec.get("clusterIP", "None") != "None":
            return _Whereabouts(spec["clusterIP"], {port["port"]: port["port"] for port in ports}, names)
        pod = self._pod_of(spec.get("selector"))
        in_pod = _tcp_ports(pod)[0]
        behind = {port["port"]: in_pod.get(port["targetPort"], port["targetPort"]) for port in ports}
        return _Whereabouts(
            pod["status"]["podIP"], {port: to for port, to in behind.items() if isinstance(to, int)}, names
        )

    def _pod_of(self, labels: Mapping[str, str] | None) -> Document:
        selector = ",".join(f"{key}={value}" for key, value in (labels or {}).items())
        pods = (
            json.loads(self._kubectl("get", "pods", f"--selector={selector}", "--output=json"))["items"]
            if labels
            else []
        )
        if not (ready := [pod for pod in pods if (seen := parse_pod(pod)).ready and not seen.terminating]):
            raise ClusterError(f"{self.target} has no pod that is ready.")
        return dict(ready[0])

    def _kubectl(self, *arguments: str) -> str:
        try:
            output = Kubectl(self.shell())(f"--namespace={self.namespace}", *arguments)
        except UnreachableError:  # A connection that has died shows that only when it is used.
            output = Kubectl(self.shell())(f"--namespace={self.namespace}", *arguments)
        if not output.ok:
            raise _NoAnswer(f"The API server does not answer: {output.complaint.rpartition(chr(10))[2]}")
        return output.text


class _NoAnswer(ClusterError):
    pass


def _tcp_ports(pod: Document) -> tuple[dict[str, int], list[int]]:
    """The named ones, and all."""
    ports = [p for container in pod["spec"]["containers"] for p in container.get("ports", ()) if p["protocol"] == "TCP"]
    return {p["name"]: p["containerPort"] for p in ports if "name" in p}, [p["containerPort"] for p in ports]
