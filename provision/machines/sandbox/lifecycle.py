"""Start and remove a sandbox, and describe it in the settings that any inventory has."""

import shutil
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from ipaddress import IPv4Network
from pathlib import Path
from typing import Self

from provision.files.text import write_private
from provision.inventory.settings import Inventory
from provision.machines.computer import STATE, cache_lock, can_run_sandbox, check_requirements, processes_in
from provision.machines.mirror import debian, repositories
from provision.machines.mirror.archives import archived_images
from provision.machines.mirror.images import etcd_tag
from provision.machines.mirror.server import MIRROR_NAME, REGISTRIES, Mirror, stock
from provision.machines.provider import Provider
from provision.machines.sandbox.container import end_containers, kill
from provision.machines.sandbox.node import USER, SandboxNode, make_key
from provision.machines.sandbox.switch import MIRROR_ADDRESS, Switch, free_subnet, is_free, mirror_on
from provision.model.documents import Document, merged
from provision.model.errors import InputError, UnreachableError
from provision.model.fields import Mirrors
from provision.model.hosts import Host
from provision.model.records import Record
from provision.model.upstream import NEWEST_IN_SANDBOX, SITES
from provision.model.version import Version
from provision.remote.fleet import in_parallel
from provision.remote.pace import poll

_NUMBERS = range(10, 250)  # The last part of a node's address.


class _SandboxRecord(Record):
    """What a sandbox keeps between commands."""

    subnet: IPv4Network
    kubernetes: Version
    etcd_tag: str
    numbers: dict[str, int] = {}
    debian: dict[str, int] = {}
    """The release that each node's disk was made from; 13 where it is not given."""

    @classmethod
    def in_file(cls, file: Path) -> Self | None:
        return cls.read(file.read_text()) if file.exists() else None


class Sandbox(Provider):
    """The machines of one cluster name. Inventories with the same name share them."""

    start_step = "Start the sandbox"

    def __init__(self, inventory: Inventory, progress: Callable[[str], None]) -> None:
        super().__init__(inventory, progress)
        self._directory = STATE / inventory.cluster.name
        self._record_file = self._directory / "sandbox.json"
        self._key = self._directory / "id_ed25519"
        self._known_hosts = self._directory / "known_hosts"
        self._switch = Switch(f"provision-{inventory.cluster.name}")

    def up(self) -> None:
        """Start whatever is not running. Nodes keep their disks until `down`."""
        _check_computer()
        check_requirements()
        folder = self._inventory.sandbox.images
        archived = archived_images(folder) if folder else []
        if (files := self._inventory.sandbox.files) and not files.is_dir():
            raise InputError(f"sandbox.files: {files} is not a folder.")
        with cache_lock():
            old = _SandboxRecord.in_file(self._record_file)
            releases = self._releases(old)
            wanted = self._inventory.cluster.kubernetes or (old.kubernetes if old else NEWEST_IN_SANDBOX)
            systems = {debian.NEWEST, *(debian.RELEASES[n] for n in releases.values())}
            version = stock(wanted, systems, self._inventory.sandbox, self._progress)
            record = self._write_record(old, version, releases)
            if not self._switch.is_up:
                self._stop()
                if not is_free(record.subnet):
                    raise InputError(
                        f"This computer now uses {record.subnet}, the stopped sandbox's subnet. Free that subnet, "
                        f"or start afresh after `provision sandbox down {self._inventory.path.name}`."
                    )
                self._switch.start(record.subnet)
            mirror = Mirror(self._directory / "mirror", self._switch.namespace, MIRROR_ADDRESS)
            mirror.start()
            mirror.serve_files(files)
            mirror.serve(version, archived, self._progress)
            self._boot(self._nodes(record, self._inventory.hosts), mirror)

    def down(self) -> None:
        """Remove it all. Everything is found by name, so this works whatever a crash left."""
        _check_computer()
        with cache_lock():
            self._stop()
            if self._directory.exists():
                shutil.rmtree(self._directory)
            with suppress(OSError):  # Other sandboxes may live there.
                STATE.rmdir()

    def destroy(self, hosts: Iterable[Host]) -> None:
        """`up` makes them again: bare, at the same addresses."""
        _check_computer()
        with cache_lock():
            record = _SandboxRecord.in_file(self._record_file)
            for node in self._nodes(record, hosts) if record else ():
                node.destroy()

    def reboot(self, hosts: Iterable[Host]) -> None:
        in_parallel(SandboxNode.reboot, self._running(hosts)[1])

    def located(self, hosts: Iterable[Host]) -> Inventory:
        """The inventory with the machines' addresses and the mirror filled in. These hosts must be running."""
        record, _ = self._running(hosts)
        inventory = self._inventory
        url = f"http://{MIRROR_NAME}"
        everything = dict.fromkeys(SITES, url) | {"registries": dict.fromkeys(REGISTRIES, url)}
        ours = {} if inventory.sandbox.upstream_urls else everything
        mirrors = merged(ours, inventory.mirrors.model_dump(exclude_unset=True))
        mirrors["signing_keys"] = (*inventory.mirrors.signing_keys, repositories.key_fingerprint())
        running = [node.host for node in self._nodes(record, inventory.hosts) if node.is_running]
        return self.described().model_copy(
            update={
                "hosts": tuple(
                    found if host in running else found.model_copy(update={"absent": self._not_running([host.name])})
                    for host, found in zip(inventory.hosts, self.described().hosts, strict=True)
                ),
                "mirrors": Mirrors(**mirrors),
                "local_mirror": str(mirror_on(record.subnet)),
                "default_kubernetes": record.kubernetes.without_patch,
                "kubeadm": merged(_kubeadm_settings(record), inventory.kubeadm),  # type: ignore[arg-type]
                "manifests": (str(Path(__file__).with_name("coredns.yml")), *inventory.manifests),
            }
        )

    def described(self) -> Inventory:
        """The inventory with a way to log in to each machine that exists."""
        if not can_run_sandbox():
            return self._inventory
        record = _SandboxRecord.in_file(self._record_file)
        addresses = {name: str(record.subnet[number]) for name, number in record.numbers.items()} if record else {}
        login = {"user": USER, "port": 22, "key": self._key, "known_hosts": self._known_hosts, "host_keys": "strict"}
        hosts = [
            host.model_copy(update=login | {"address": addresses.get(host.name)}) for host in self._inventory.hosts
        ]
        return self._inventory.model_copy(update={"hosts": tuple(hosts)})

    def _running(self, hosts: Iterable[Host]) -> tuple[_SandboxRecord, list[SandboxNode]]:
        _check_computer()
        hosts = list(hosts)
        record = _SandboxRecord.in_file(self._record_file) if self._switch.is_up else None
        running = [node for node in self._nodes(record, hosts) if node.is_running] if record else []
        stopped = [host.name for host in hosts if host not in [node.host for node in running]]
        if stopped or not record:
            stopped = stopped or [host.name for host in self._inventory.hosts]
            raise UnreachableError(self._not_running(stopped), stopped)
        return record, running

    def _not_running(self, names: list[str]) -> str:
        return f"Not running in the sandbox: {', '.join(names)}. Run `provision sandbox up {self._inventory.path}`."

    def _nodes(self, record: _SandboxRecord, hosts: Iterable[Host]) -> list[SandboxNode]:
        return [
            SandboxNode(
                host,
                self._directory / "nodes" / host.name,
                self._switch,
                record.subnet,
                record.numbers[host.name],
                debian.RELEASES[record.debian.get(host.name, debian.NEWEST.number)],
            )
            for host in hosts
            if host.name in record.numbers
        ]

    def _releases(self, old: _SandboxRecord | None) -> dict[str, int]:
        """Each host's Debian. A node that exists keeps its own, since its disk lies over that release's."""
        inventory, asked = self._inventory, self._inventory.sandbox.debian
        by_pattern = {"all": asked} if isinstance(asked, int) else asked
        wanted = {host.name: number for pattern, number in by_pattern.items() for host in inventory.select(pattern)}
        nodes = self._nodes(old, inventory.hosts) if old else []
        existing = {node.host.name: node.debian.number for node in nodes if node.directory.exists()}
        for name, number in existing.items():
            if wanted.get(name, number) != number:
                raise InputError(
                    f"{name} is a Debian {number} machine, and sandbox.debian asks for {wanted[name]}. To make it "
                    f"afresh, first run `provision sandbox down {inventory.path} {name}`.",
                    [name],
                )
        return {host.name: debian.NEWEST.number for host in inventory.hosts} | wanted | existing

    def _write_record(self, old: _SandboxRecord | None, version: Version, releases: dict[str, int]) -> _SandboxRecord:
        if len(self._inventory.hosts) > len(_NUMBERS):
            raise InputError(f"A sandbox holds at most {len(_NUMBERS)} machines.")
        if old is None:
            self._stop()
            shutil.rmtree(self._directory, ignore_errors=True)
            self._directory.mkdir(mode=0o700, parents=True)
            make_key(self._key)
            others = [
                record.subnet for file in STATE.glob("*/sandbox.json") if (record := _SandboxRecord.in_file(file))
            ]
            old = _SandboxRecord(subnet=free_subnet(others), kubernetes=version, etcd_tag=etcd_tag())
        numbers = dict(old.numbers)
        for host in self._inventory.hosts:
            numbers.setdefault(host.name, min(set(_NUMBERS) - set(numbers.values())))
        record = old.model_copy(update={"kubernetes": version, "numbers": numbers, "debian": old.debian | releases})
        write_private(self._record_file, record.text.encode())
        return record

    def _boot(self, nodes: list[SandboxNode], mirror: Mirror) -> None:
        self._progress("booting")
        for node in nodes:
            node.create(self._key.with_suffix(".pub").read_text(), mirror.authority)
        self._known_hosts.touch()
        ours = tuple(f"{node.address} " for node in nodes)
        others = [line for line in self._known_hosts.read_text().splitlines(True) if not line.startswith(ours)]
        self._known_hosts.write_text("".join([*others, *(node.known_hosts_line for node in nodes)]))
        in_parallel(SandboxNode.boot, nodes)

    def _stop(self) -> None:
        def kill_processes() -> list[int]:
            kill(pids := processes_in(self._switch.namespace))
            return pids

        poll(kill_processes, lambda pids: not pids, seconds=30, every=0.1)
        end_containers(f"{self._switch.namespace}@")
        self._switch.remove()


def _check_computer() -> None:
    if not can_run_sandbox():
        how = "Run the command with sudo" if sys.platform == "linux" else "Run it in a Linux VM"
        raise InputError(
            f"The sandbox needs Linux and root. {how}, or list machines of your own in the inventory, "
            "which works from any system without root."
        )


def _kubeadm_settings(record: _SandboxRecord) -> Document:
    settings: Document = {
        "ClusterConfiguration": {"etcd": {"local": {"imageTag": record.etcd_tag}}},
        # The size of the connection table is the computer's to set.
        "KubeProxyConfiguration": {"conntrack": {"maxPerCore": 0}},
        # Nodes see the computer's whole disk, which may be nearly full and still have room for a lab.
        "KubeletConfiguration": {
            "evictionHard": {"memory.available": "100Mi", "nodefs.available": "200Mi", "imagefs.available": "200Mi"},
            "imageGCHighThresholdPercent": 100,
        },
    }
    # A node cannot read the config of the kernel that it borrows.
    node: Document = {"nodeRegistration": {"ignorePreflightErrors": ["SystemVerification"]}}
    if record.kubernetes.series < (1, 32):
        node["skipPhases"] = ["preflight"]  # It needs crictl, which neither Debian nor conda-forge has.
    return settings | {"InitConfiguration": node, "JoinConfiguration": node}
