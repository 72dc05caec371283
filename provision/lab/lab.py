"""Lab: one inventory, and everything that can be done with it."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from pydantic import SecretStr

from provision.cache.archives import local_images
from provision.cache.bundle import check_destination
from provision.decide.refusals import check_inventory
from provision.decide.teardown import check_save_name
from provision.doctor.report import check_report_path
from provision.engine.playbook import find_playbook
from provision.engine.scope import RunOptions
from provision.inventory.hosts import inventory_of
from provision.inventory.settings import Inventory
from provision.lab import breaking, building, bundling, removing, resetting, upgrading
from provision.lab.access import Access
from provision.lab.addons import prove_addons
from provision.lab.building import Build
from provision.lab.consent import Consent
from provision.lab.doctoring import Doctor, prove_with_repairs
from provision.lab.export import ansible_inventory
from provision.lab.images import load_images
from provision.lab.kubeconfig import read_user_kubeconfig, user_kubeconfig_path
from provision.lab.loading import load_inventory, with_bundled_manifests
from provision.lab.playing import Playbooks
from provision.lab.session import Session
from provision.lab.volumes import warn_of_volumes
from provision.lab.workspace import Workspace
from provision.machines import provider_of
from provision.model.errors import ClusterError, InputError, ProvisionError
from provision.model.hosts import Host
from provision.model.result import Listener, Note, Output, Result
from provision.remote.fleet import in_parallel
from provision.remote.log import Timeline
from provision.remote.ssh.channel import Terminal
from provision.remote.ssh.credentials import AskPassphrase

_THE_REST_WORKS = (
    "The rest of the cluster is proven. Start that machine, or make it afresh, and run this again; "
    "or take it out with `provision remove`."
)


def _ignore(_: object) -> None:
    pass


def _passwords(password: str | None, sudo_password: str | None) -> dict[str, SecretStr]:
    given = {"password": password, "sudo_password": sudo_password}
    return {key: SecretStr(text) for key, text in given.items() if text}


@dataclass(frozen=True)
class Lab:
    """Methods return a Result or raise a ProvisionError. None prints or prompts: progress goes to `on_event`."""

    _access: Access = field(repr=False)
    _ask: Callable[[str], bool] | None = field(repr=False)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        limit: str | None = None,
        on_event: Listener = _ignore,
        ask: Callable[[str], bool] | None = None,
        ask_passphrase: AskPassphrase | None = None,
        password: str | None = None,
        sudo_password: str | None = None,
        kubernetes: str | None = None,
        cni: str | None = None,
        pod_cidr: str | None = None,
        service_cidr: str | None = None,
        runtime: str | None = None,
        bundle: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Read an inventory. The last six arguments override its keys of those names.

        `ask` gets a description of what would be destroyed, or a doubtful guess at the roles of Vagrant machines,
        and returns whether to go ahead. `ask_passphrase` gets the path of an encrypted key that no agent holds.
        The two passwords replace every host's. `limit` is a host pattern that picks one of several clusters.
        """
        overrides = {"kubernetes": kubernetes, "cni": cni, "pod_cidr": pod_cidr, "service_cidr": service_cidr}
        overrides["runtime"] = runtime
        passwords = _passwords(password, sudo_password)
        inventory = load_inventory(Path(path), overrides, ask, limit).with_logins(passwords)
        if bundle is not None:
            inventory = inventory.model_copy(update={"bundle": Path(bundle).absolute()})
        return cls(Access(inventory, on_event, ask_passphrase), ask)

    @classmethod
    def of_hosts(
        cls,
        logins: Sequence[str],
        *,
        key: str | os.PathLike[str] | None = None,
        on_event: Listener = _ignore,
        ask: Callable[[str], bool] | None = None,
        ask_passphrase: AskPassphrase | None = None,
        password: str | None = None,
        sudo_password: str | None = None,
    ) -> Self:
        """Hosts written as user@host or user@host:port, for `doctor` and `exec`. The rest is as for `load`."""
        inventory = inventory_of(logins, Path(key) if key else None).with_logins(_passwords(password, sudo_password))
        return cls(Access(inventory, on_event, ask_passphrase), ask)

    def with_timeline(self, timeline: Timeline) -> Self:
        """Its runs note there when each part began and ended."""
        return replace(self, _access=replace(self._access, timeline=timeline))

    @property
    def _inventory(self) -> Inventory:
        return self._access.inventory

    @property
    def left_alone(self) -> tuple[str, ...]:
        """The hosts of an Ansible inventory that have no role. Nothing connects to them."""
        return self._inventory.left_alone

    @property
    def obstacles(self) -> tuple[str, ...]:
        """What an Ansible inventory asks for that cannot be honoured. With any, no cluster is changed."""
        return self._inventory.all_obstacles

    @property
    def notes(self) -> tuple[Note, ...]:
        """What was guessed or skipped in reading the inventory."""
        return self._inventory.notes

    def hosts(self, pattern: str = "all") -> tuple[Host, ...]:
        """The hosts as understood. Connects to nothing."""
        return provider_of(self._inventory, _ignore).described().select(pattern)

    def up(
        self,
        *,
        rebuild: bool = False,
        yes: bool = False,
        save: bool = True,
        merge_kubeconfig: bool = False,
        timeout: float = 600,
    ) -> Result:
        """Make the cluster match the inventory, then prove it. `timeout` is the proof's, in seconds.

        It resets a cluster only if `ask` agrees, or with both `rebuild` and `yes`.
        """
        self._check(merge_kubeconfig)
        before, after = self._own_playbooks()
        ask = self._ask and cache(self._ask)  # It may decide twice, and asks nothing twice.
        with self._for_building(
            "up", start=True, allow_unreachable=self._tolerates_lost_control_plane and not rebuild
        ) as session:
            build = Build.agreed(session, ask, rebuild=rebuild, yes=yes, save=save)
            if before.run_in(session):
                build = Build.agreed(session, ask, rebuild=rebuild, yes=yes, save=save)
            build.apply(timeout)
            session.fetch_kubeconfig(merge_kubeconfig)
            prove_with_repairs(session, timeout, build.decision.cluster.cni)
            prove_addons(session, timeout)
            session.runner().run(session.plays("proven.yml"))
            if after.run_in(session):
                session.prove(timeout, build.decision.cluster.cni)
            if session.unreachable:
                raise session.unreachable_error(_THE_REST_WORKS)
        return session.reporter.result

    def plan(self, *, rebuild: bool = False, save: bool = True, commands: bool = False) -> Result:
        """The changes that `up` would make, and with `commands`, how to make them by hand. Changes nothing."""
        self._check()
        playbooks = [path.name for own in self._own_playbooks() for path in own.paths]
        with self._for_building(
            "plan", allow_unreachable=self._tolerates_lost_control_plane and not rebuild, reads_only=True
        ) as session:
            Build.decided(session, rebuild=rebuild, save=save).plan(commands)
            if playbooks:
                session.reporter.note(f"`up` also runs {', '.join(playbooks)}. `run --check` shows what one would do.")
        return session.reporter.result

    def prepare(self) -> Result:
        """Everything up to `kubeadm init`, image pulls included."""
        self._check()
        before, _ = self._own_playbooks()
        with self._for_building("prepare", start=True) as session:
            before.run_in(session)
            building.prepare(session, refuse_conflicts=False)
        return session.reporter.result

    def bundle(self, file: str | os.PathLike[str]) -> Result:
        """Write all that `up` downloads to one file. It prepares the hosts, to learn what they need."""
        self._check()
        check_destination(Path(file))
        before, _ = self._own_playbooks()
        online = self._reading(self._inventory.model_copy(update={"bundle": None}))
        with online._on_cluster("bundle", start=True) as session:
            bundling.check_systems(session)
            before.run_in(session)
            building.prepare(session, refuse_conflicts=True)
            bundling.make_bundle(session, Path(file))
        return session.reporter.result

    def load_images(self, *images: str | os.PathLike[str], hosts: str = "nodes") -> Result:
        """Put images on the nodes. Each is an archive's path, or a name in this computer's Docker or Podman."""
        nodes = [host for host in self._inventory.select(hosts) if host in self._inventory.nodes]
        if not nodes:
            raise InputError(f"{hosts} names no node.")
        with TemporaryDirectory(prefix="provision-") as scratch:
            found = [image for source in images for image in local_images(os.fspath(source), Path(scratch))]
            with self._access.session("image", nodes) as session:
                load_images(session, found)
        return session.reporter.result

    def reset(self, *, yes: bool = False, save: bool = True) -> Result:
        """Take the hosts back to prepared, and check that they are clean."""
        self._check()
        with self._on_cluster("reset", self._inventory.nodes) as session:
            resetting.reset(session, Consent(yes, self._ask), save)
        return session.reporter.result

    def save(self, name: str, *, yes: bool = False) -> Result:
        """Keep the cluster's state on its nodes. `yes` replaces a save of the same name."""
        self._check()
        check_save_name(name)
        with self._on_cluster("save", self._inventory.nodes) as session:
            resetting.save(session, name, Consent(yes, self._ask))
        return session.reporter.result

    def restore(
        self,
        name: str | None = None,
        *,
        yes: bool = False,
        save: bool = True,
        merge_kubeconfig: bool = False,
        timeout: float = 600,
    ) -> Result:
        """Bring a save back, then prove it. Without a name, undo the last reset."""
        self._check(merge_kubeconfig)
        with self._on_cluster("restore") as session:
            restored, on_disk = resetting.restore(session, name, Consent(yes, self._ask), save)
            session.fetch_kubeconfig(merge_kubeconfig)
            try:
                session.prove(timeout, restored.cni)
            except ClusterError:  # A missing volume may be the very cause.
                with suppress(ProvisionError):
                    warn_of_volumes(session, restored, on_disk)
                raise
            warn_of_volumes(session, restored, on_disk)
            prove_addons(session, timeout)
            session.runner().run(session.plays("proven.yml"))
        return session.reporter.result

    def remove(self, host: str, *, yes: bool = False, timeout: float = 600) -> Result:
        """Drain a node, take it out of the cluster and reset it, then prove the rest. It may be dead, or unlisted."""
        self._check()
        removing.check_removable(self._inventory, host)
        access, listed = self._access, any(host == other.name for other in self._inventory.hosts)
        if not listed:
            quiet = replace(access, on_event=_ignore)
            with quiet.session("find", self._inventory.hosts, allow_unreachable=True, reads_only=True) as session:
                if found := removing.unlisted_host(session.with_lead(), host):
                    hosts = (*self._inventory.hosts, found)
                    access = replace(access, inventory=self._inventory.model_copy(update={"hosts": hosts}))
        with access.session("remove", access.inventory.hosts, allow_unreachable=True) as session:
            entry = session.inventory.select(host)[0] if listed else None
            removing.remove(session.with_lead(exclude=host), host, entry, Consent(yes, self._ask), timeout)
        return session.reporter.result

    def upgrade(self, *, yes: bool = False, save: bool = True, timeout: float = 600) -> Result:
        """Move the cluster to the inventory's version, or to `load`'s, then prove it. Run again, it carries on.

        `yes` agrees to the loss of pods that no controller owns.
        """
        self._check()
        with self._on_cluster("upgrade") as asked:
            serve_new_version = partial(self._access.start_machines, asked.reporter)  # From the sandbox's mirror.
            session = upgrading.upgrade(asked, Consent(yes, self._ask), save, timeout, serve_new_version)
            session.fetch_kubeconfig(merge=False)
            session.prove(timeout)
            prove_addons(session, timeout)
            upgrading.finish(session)
        return session.reporter.result

    def verify(self, *, timeout: float = 180) -> Result:
        """Prove that the cluster works, and leave nothing behind."""
        with self._on_cluster("verify", reads_only=True) as session:
            session.prove(timeout)
            prove_addons(session, timeout)
        return session.reporter.result

    def doctor(
        self,
        *,
        fix: bool = False,
        yes: bool = False,
        probe: bool = True,
        namespaces: Iterable[str] = (),
        report: str | os.PathLike[str] | None = None,
        timeout: float = 600,
    ) -> Result:
        """Name the root causes. A broken cluster is no error here: see the result's `findings`.

        With `fix`, it repairs them if `ask` agrees or with `yes`, and proves the cluster again. The applications in
        `namespaces` are checked too, and give only warnings.
        """
        path = Path(report) if report else None
        if path:
            check_report_path(path)
        command = "repair" if fix else "doctor"
        with self._access.session(
            command, self._inventory.hosts, allow_unreachable=True, reads_only=not fix
        ) as session:
            doctor = Doctor(session, path)
            diagnosis = doctor.diagnose(probe, [namespaces] if isinstance(namespaces, str) else list(namespaces))
            if fix:
                doctor.fix(diagnosis, Consent(yes, self._ask), timeout)
        return session.reporter.result

    def plant_fault(self, code: str | None = None, *, host: str | None = None, yes: bool = False) -> Result:
        """Break the cluster for an exercise. With no code, in any way that suits it. The one change names the fault."""
        breaking.check_code(code)
        host = host and self._inventory.select(host)[0].name
        with self._access.session("break", self._inventory.nodes) as session:
            breaking.plant(session, code, host, Consent(yes, self._ask))
        return session.reporter.result

    def run(
        self,
        playbook: str | os.PathLike[str],
        variables: Mapping[str, Any] | None = None,
        *,
        check: bool = False,
        diff: bool = False,
        limit: str | None = None,
        tags: str = "",
        skip_tags: str = "",
        verbosity: int = 0,
    ) -> Result:
        """Run a playbook. `variables` win over all others. With `check`, it only lists what would change."""
        wanted, skipped = (frozenset(filter(None, map(str.strip, words.split(",")))) for words in (tags, skip_tags))
        options = RunOptions(variables or {}, check, diff, limit, wanted, skipped, verbosity)
        return Playbooks.checked(self._access, [find_playbook(Path(playbook), Path())], options).run()

    def ansible_inventory(self) -> str:
        """The hosts, their groups and the way to log in to them, as YAML for Ansible itself. Connects to nothing."""
        return ansible_inventory(provider_of(self._inventory, _ignore).described())

    def exec(self, hosts: str, command: str) -> tuple[Output, ...]:
        """Run a shell command as root on hosts and groups, all at once. A failing command is no error here."""
        with self._for_exec(self._inventory.select(hosts)) as session:
            return tuple(in_parallel(lambda shell: shell.capture(command), session.fleet.values()))

    def stream(
        self,
        host: str,
        command: str,
        *,
        stdout: Callable[[bytes], object],
        stderr: Callable[[bytes], object],
        stdin: Iterable[bytes] = (),
    ) -> int:
        """Like `exec` on one host, but the bytes are passed on as they come. Returns the command's exit status."""
        with self._for_exec(self._inventory.select(host)[:1]) as session:
            (shell,) = session.fleet.values()
            return shell.stream(command, stdin, stdout, stderr)

    def attach(self, host: str, command: str, terminal: AbstractContextManager[Terminal]) -> int:
        """Like `stream`, for a person. `terminal` is entered after the login, which may itself have to ask them."""
        with self._for_exec(self._inventory.select(host)[:1]) as session, terminal as opened:
            (shell,) = session.fleet.values()
            return shell.attach(command, opened)

    def sandbox_up(self) -> Result:
        """Start the local machines, bare."""
        with self._access.reporting("sandbox") as reporter:
            self._access.sandbox(reporter)  # Refuses any other kind of machines.
            self._access.start_machines(reporter)
        return reporter.result

    def sandbox_down(self, hosts: str | None = None) -> Result:
        """Remove the local machines, or only some, with their disks. Downloads stay cached."""
        with self._access.reporting("sandbox") as reporter, reporter.step(f"Remove {hosts or 'the sandbox'}"):
            sandbox = self._access.sandbox(reporter)
            if hosts:
                sandbox.destroy(self._inventory.select(hosts))
            else:
                sandbox.down()
                Workspace.of(self._inventory).kubeconfig.unlink(missing_ok=True)
        return reporter.result

    def sandbox_reboot(self, hosts: str = "all") -> Result:
        """Reboot local machines, and wait until they answer SSH."""
        with self._access.reporting("sandbox") as reporter, reporter.step("Reboot"):
            self._access.sandbox(reporter).reboot(self._inventory.select(hosts))
        return reporter.result

    @property
    def _tolerates_lost_control_plane(self) -> bool:
        return len(self._inventory.control_planes) > 2

    @contextmanager
    def _on_cluster(self, command: str, hosts: Sequence[Host] = (), **options: bool) -> Iterator[Session]:
        with self._access.session(command, hosts or self._inventory.hosts, **options) as session:
            yield session.with_lead()

    def _for_building(self, command: str, **options: bool) -> AbstractContextManager[Session]:
        return self._reading(with_bundled_manifests(self._inventory))._on_cluster(command, (), **options)

    def _reading(self, inventory: Inventory) -> Self:
        return replace(self, _access=replace(self._access, inventory=inventory))

    def _for_exec(self, hosts: Sequence[Host]) -> AbstractContextManager[Session]:
        """The command is the user's own, and may well be meant to watch a run, so it takes no lock."""
        return self._access.session("exec", hosts, reads_only=True)

    def _own_playbooks(self) -> tuple[Playbooks, Playbooks]:
        listed, access = self._inventory.playbooks, self._access
        return Playbooks.checked(access, listed.before, RunOptions()), Playbooks.checked(
            access, listed.after, RunOptions()
        )

    def _check(self, merge_kubeconfig: bool = False) -> None:
        check_inventory(self._inventory)
        if merge_kubeconfig:
            read_user_kubeconfig(user_kubeconfig_path())
