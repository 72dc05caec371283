"""Start, stop, copy and remove a sandbox, and describe it in the settings that any inventory has."""

import shutil
import sys
from collections.abc import Callable, Collection, Iterable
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
from provision.machines.mirror.server import REGISTRIES, Mirror, stock
from provision.machines.owner import MachineOwner
from provision.machines.sandbox.container import end_containers, kill
from provision.machines.sandbox.disks import check_rsync, copy_disks, delete_disks, put_disk_back
from provision.machines.sandbox.node import USER, SandboxNode, make_key
from provision.machines.sandbox.switch import MIRROR_ADDRESS, Switch, free_subnet, is_free, mirror_on
from provision.model.documents import Document, merged
from provision.model.errors import InputError, UnreachableError
from provision.model.fields import Mirrors
from provision.model.hosts import Host
from provision.model.records import Record
from provision.model.result import MachineState
from provision.model.upstream import NEWEST_IN_SANDBOX, SANDBOX_MIRROR, SITES
from provision.model.version import Version
from provision.remote.fleet import in_parallel
from provision.remote.pace import poll

_NUMBERS = range(10, 250)  # The last part of a node's address.
_RECORD_IN_COPY = ".sandbox"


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


class Sandbox(MachineOwner):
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
        """Start whatever is not running. Nodes keep their disks until `destroy`."""
        _check_computer()
        check_requirements()
        folder = self._inventory.sandbox.images
        archived = archived_images(folder) if folder else []
        if (files := self._inventory.sandbox.files) and not files.is_dir():
            raise InputError(f"sandbox.files: {files} is not a folder.")
        with cache_lock():
            old = _SandboxRecord.in_file(self._record_file)
            releases = self._releases()
            wanted = self._inventory.cluster.kubernetes or (old.kubernetes if old else NEWEST_IN_SANDBOX)
            systems = {debian.NEWEST, *(debian.RELEASES[n] for n in releases.values())}
            version = stock(wanted, systems, self._inventory, self._progress)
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
            mirror.serve(version, "ingress" in (self._inventory.addons or ()), archived, self._progress)
            self._boot(self._nodes(record, self._inventory.hosts), mirror)

    start = up

    def states(self) -> dict[str, MachineState]:
        _check_computer()
        states: dict[str, MachineState] = {host.name: "not created" for host in self._inventory.hosts}
        for node in self._existing():
            states[node.host.name] = "running" if self._switch.is_up and node.is_running else "stopped"
        return states

    def stop(self) -> None:
        in_parallel(SandboxNode.shut_down, [node for node in self._existing() if node.is_running])
        with cache_lock():
            self._stop()

    def at_stake(self) -> list[str]:
        """Also those that only another inventory of this name lists."""
        _check_computer()
        return sorted(path.name for path in self._directory.glob("nodes/*"))

    def destroy(self) -> None:
        """Remove it all. Everything is found by name, so this works whatever a crash left."""
        _check_computer()
        with cache_lock():
            self._stop()
            delete_disks(self._directory)
            with suppress(OSError):  # Other sandboxes may live there.
                STATE.rmdir()

    def destroy_nodes(self, hosts: Iterable[Host]) -> None:
        """`up` makes them again: bare, at the same addresses."""
        _check_computer()
        with cache_lock():
            record = _SandboxRecord.in_file(self._record_file)
            for node in self._nodes(record, hosts) if record else ():
                node.cut_power()
                delete_disks(node.directory)

    @property
    def checkpoint_folder(self) -> Path:
        _check_computer()
        return self._directory / "checkpoints"

    def answers_for(self, hosts: Collection[str]) -> bool:
        return True  # A sandbox is one lab, whatever its hosts are called today.

    def copy_machines(self, copy: str) -> None:
        check_rsync()
        copy_disks(self._existing(), self.checkpoint_folder / copy)
        shutil.copy(self._record_file, self.checkpoint_folder / copy / _RECORD_IN_COPY)

    def check_copy(self, copy: str) -> None:
        check_rsync()
        if not (self.checkpoint_folder / copy / _RECORD_IN_COPY).exists():
            raise InputError(f"The checkpoint's disks are missing from {self.checkpoint_folder / copy}.")

    def put_back(self, copy: str) -> None:
        folder = self.checkpoint_folder / copy
        now, then = map(_SandboxRecord.in_file, (self._record_file, folder / _RECORD_IN_COPY))
        assert now and then
        nodes = self._nodes(then, self._inventory.hosts)
        # A node may have been made anew since, from another Debian.
        releases = now.debian | {node.host.name: node.debian.number for node in nodes}
        write_private(self._record_file, now.model_copy(update={"debian": releases}).text.encode())
        in_parallel(SandboxNode.cut_power, nodes)
        in_parallel(lambda node: put_disk_back(node, folder), nodes)

    def delete_copy(self, copy: str) -> None:
        delete_disks(self.checkpoint_folder / copy)

    def reboot(self, hosts: Iterable[Host]) -> None:
        in_parallel(SandboxNode.reboot, self._running(hosts)[1])

    def located(self, hosts: Iterable[Host]) -> Inventory:
        """The inventory with the machines' addresses and the mirror filled in. These hosts must be running."""
        record, _ = self._running(hosts)
        inventory = self._inventory
        url = f"http://{SANDBOX_MIRROR}"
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
        start = self._inventory.command("start" if self._existing() else "up")
        return f"Not running in the sandbox: {', '.join(names)}. Run `{start}`, or `sandbox up` for the machines alone."

    def _existing(self) -> list[SandboxNode]:
        record = _SandboxRecord.in_file(self._record_file)
        return (
            [node for node in self._nodes(record, self._inventory.hosts) if node.directory.exists()] if record else []
        )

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

    def _releases(self) -> dict[str, int]:
        """Each host's Debian. A node that exists keeps its own, since its disk lies over that release's."""
        inventory, asked = self._inventory, self._inventory.sandbox.debian
        by_pattern = {"all": asked} if isinstance(asked, int) else asked
        wanted = {host.name: number for pattern, number in by_pattern.items() for host in inventory.select(pattern)}
        existing = {node.host.name: node.debian.number for node in self._existing()}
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
            # Nodes get their node_ip where that can be, so that a cluster can be restored onto new ones.
            asked = {host.name: host.node_ip for host in self._inventory.hosts if host.node_ip}
            subnet = free_subnet(others, asked.values())
            given = {name: ip.packed[-1] for name, ip in asked.items() if ip in subnet and ip.packed[-1] in _NUMBERS}
            old = _SandboxRecord(subnet=subnet, kubernetes=version, etcd_tag=etcd_tag(), numbers=given)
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
