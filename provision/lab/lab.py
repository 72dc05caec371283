"""Lab: one inventory, and everything that can be done with it."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Concatenate, ParamSpec, Self

from pydantic import SecretStr

from provision.cache.archives import local_images
from provision.cache.bundle import check_destination
from provision.decide.refusals import check_inventory
from provision.decide.teardown import check_save_name
from provision.doctor.report import check_report_path
from provision.engine.playbook import find_playbook
from provision.engine.reporter import Reporter
from provision.engine.scope import RunOptions
from provision.inventory.hosts import inventory_of
from provision.inventory.settings import Inventory
from provision.lab import (
    breaking,
    building,
    bundling,
    checkpointing,
    power,
    removing,
    resetting,
    saves,
    secrecy,
    upgrading,
)
from provision.lab.access import Access
from provision.lab.addons import prove_addons
from provision.lab.building import Build
from provision.lab.consent import Consent
from provision.lab.doctoring import Doctor
from provision.lab.exercises.practice import Exercises
from provision.lab.export import ansible_inventory, ssh_config
from provision.lab.finding import find_inventory
from provision.lab.forwarding import forwarding
from provision.lab.images import load_images
from provision.lab.kubeconfig import read_user_kubeconfig, user_kubeconfig_path
from provision.lab.kubectl import read_call, run_kubectl, with_admin_conf
from provision.lab.loading import load_inventory, with_bundled_manifests
from provision.lab.playing import Playbooks
from provision.lab.repairing import Repairer, prove_with_repairs
from provision.lab.save_file import SaveFile, check_export_path, export_save
from provision.lab.session import Session
from provision.lab.status import look_at
from provision.lab.volumes import warn_of_volumes
from provision.lab.workspace import Workspace
from provision.machines import provider_of
from provision.model.errors import ClusterError, InputError, ProvisionError, UnreachableError
from provision.model.hosts import Host
from provision.model.result import Forwarded, Listener, Note, Output, Result, SaveKind
from provision.remote.fleet import in_parallel
from provision.remote.log import Timeline
from provision.remote.ssh.channel import Terminal, UserEnd
from provision.remote.ssh.credentials import AskPassphrase
from provision.remote.ssh.user_session import run_as_user

More = ParamSpec("More")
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
        path: str | os.PathLike[str] | None = None,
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
        """Read an inventory; with no path, the nearest. The last six arguments override its keys of those names.

        `ask` gets a description of what would be destroyed, or a doubtful guess at the roles of Vagrant machines,
        and returns whether to go ahead. `ask_passphrase` gets the path of an encrypted key that no agent holds.
        The two passwords replace every host's. `limit` is a host pattern that picks one of several clusters.
        """
        overrides = {"kubernetes": kubernetes, "cni": cni, "pod_cidr": pod_cidr, "service_cidr": service_cidr}
        overrides["runtime"] = runtime
        known: dict[str, Any] = {"was_found": path is None} | (
            {} if bundle is None else {"bundle": Path(bundle).absolute()}
        )
        ask_once = ask and cache(ask)

        def read(file: Path) -> Inventory:
            inventory = load_inventory(file, overrides, ask_once, limit)
            return inventory.with_logins(_passwords(password, sudo_password)).model_copy(update=known)

        file = find_inventory() if path is None else Path(path)
        return cls(Access(read(file), on_event, ask_passphrase, partial(read, file.absolute())), ask)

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
        return cls(Access(inventory, on_event, ask_passphrase, lambda: inventory), ask)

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

    @property
    def exercises(self) -> Exercises:
        return Exercises(self._access, self._ask)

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
        secrecy.ask_before_telling(
            self._inventory, Consent(yes, self._ask), "`up` may undo it, or give its answer away"
        )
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

    def plan(self, *, rebuild: bool = False, save: bool = True, commands: bool = False, yes: bool = False) -> Result:
        """The changes that `up` would make, and with `commands`, how to make them by hand. Changes nothing."""
        self._check()
        secrecy.ask_before_telling(self._inventory, Consent(yes, self._ask), "`plan` may give its answer away")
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
        name: str | os.PathLike[str] | None = None,
        *,
        yes: bool = False,
        save: bool = True,
        merge_kubeconfig: bool = False,
        timeout: float = 600,
    ) -> Result:
        """Bring a save back, then prove it. Without a name, undo the last reset.

        A Path in place of a name is a file from `export_save`. The machines for that may be bare, or not made yet.
        """
        self._check(merge_kubeconfig)
        consent, file = Consent(yes, self._ask), SaveFile.at(Path(name)) if isinstance(name, os.PathLike) else None
        with self._for_file(file) if file else self._on_cluster("restore") as session:
            chosen = name if isinstance(name, str) else None
            if file:
                chosen, consent = file.put_on_nodes(session, self._own_playbooks()[0], consent, save)
            restored, on_disk = resetting.restore(session, chosen, consent, save)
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

    def checkpoint(self, name: str, *, yes: bool = False, timeout: float = 600) -> Result:
        """Keep the whole machines, all from one moment. `yes` replaces a checkpoint of the same name."""
        return self._run("checkpoint", checkpointing.checkpoint, name, Consent(yes, self._ask), timeout)

    def rollback(self, name: str, *, yes: bool = False, timeout: float = 600) -> Result:
        """Take the whole machines back to a checkpoint, then prove the cluster. Run again, it carries on."""
        return self._run("rollback", checkpointing.rollback, name, Consent(yes, self._ask), timeout)

    def saves(self) -> Result:
        """Its `saves` are the saves and the checkpoints, oldest first."""
        return self._run("saves", saves.list_saves)

    def delete_save(self, name: str, *, kind: SaveKind | None = None, yes: bool = False) -> Result:
        """Delete a save or a checkpoint. `kind` is needed only where both have that name."""
        return self._run("delete", saves.delete, name, kind, Consent(yes, self._ask))

    def export_save(self, name: str, file: str | os.PathLike[str], *, yes: bool = False) -> Result:
        """Copy a save to a file that only its owner can read. `yes` replaces an earlier export."""
        check_export_path(Path(file), Consent(yes, self._ask))
        with self._access.session("export", self._inventory.nodes) as session:
            export_save(session, name, Path(file))
        return session.reporter.result

    def stop(self) -> Result:
        """Shut the machines down."""
        return self._run("stop", power.stop)

    def start(self, *, timeout: float = 600) -> Result:
        """Start the machines, repair what a long sleep has done, and prove the cluster."""
        return self._run("start", power.start, timeout)

    def destroy(self, *, yes: bool = False) -> Result:
        """Delete the machines, with their saves and checkpoints."""
        return self._run("destroy", power.destroy, Consent(yes, self._ask))

    def status(self) -> Result:
        """One look, in its `status`, `cluster` and `saves`. A lab that is stopped or broken is no error here."""
        return self._run("status", lambda access, reporter: reporter.record(status=look_at(access, reporter)))

    def kubeconfig(self) -> Result:
        """Its `kubeconfig` is a file for this computer: fetched anew, or the last one if the lab cannot be reached."""
        inventory, kept = self._inventory, Workspace.of(self._inventory).kubeconfig
        hosts = (*inventory.control_planes, *inventory.load_balancers)
        try:
            with self._access.session("kubeconfig", hosts, allow_unreachable=True, reads_only=True) as session:
                session.fetch_kubeconfig(merge=False)
        except UnreachableError as error:
            if not kept.exists():
                raise
            return replace(error.result, kubeconfig=kept)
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
        secrecy.ask_before_telling(self._inventory, Consent(yes, self._ask), "`doctor` may give its answer away")
        command = "repair" if fix else "doctor"
        with self._access.session(
            command, self._inventory.hosts, allow_unreachable=True, reads_only=not fix
        ) as session:
            doctor = Doctor(session, path)
            diagnosis = doctor.diagnose(probe, [namespaces] if isinstance(namespaces, str) else list(namespaces))
            if fix:
                Repairer(doctor).fix(diagnosis, Consent(yes, self._ask), timeout)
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

    def ssh(self, user: UserEnd, host: str | None = None, command: str | None = None) -> int:
        """A shell or a command as the login user, by default on the first control plane. Returns its exit status."""
        if len(hosts := self._inventory.select(host or "first_control_plane")) != 1:
            raise InputError(f"{host} stands for {len(hosts)} hosts. Name one, or use `provision exec`.")
        with self._access.login("ssh", hosts[0]) as link:
            return run_as_user(link.transport, hosts[0].name, command, user)

    def ssh_config(self) -> str:
        """The way to log in to each host, as a config file for ssh. Connects to nothing."""
        return ssh_config(provider_of(self._inventory, _ignore).described())

    def kubectl(self, user: UserEnd, *arguments: str) -> int:
        """Run kubectl on a control plane, with the files of this computer. Returns its exit status."""
        call = read_call(arguments)
        with self._for_api("kubectl") as session:
            return run_kubectl(with_admin_conf(list(session.fleet.values())), call, user)

    @contextmanager
    def forward(self, target: str, *ports: str, namespace: str = "default") -> Iterator[tuple[Forwarded, ...]]:
        """Inside the `with` block, ports on 127.0.0.1 lead to a Service, a pod or the API."""
        with self._for_api("forward") as session, forwarding(session, target, ports, namespace) as forwarded:
            yield forwarded

    def sandbox_up(self) -> Result:
        """Start the local machines, bare."""
        with self._access.reporting("sandbox") as reporter:
            self._access.sandbox(reporter)  # Refuses any other kind of machines.
            self._access.start_machines(reporter)
        return reporter.result

    def sandbox_down(self, hosts: str | None = None, *, yes: bool = False) -> Result:
        """Remove the local machines, or only some, with their disks. It needs consent only for a lab that was found."""
        return self._run("sandbox", power.sandbox_down, hosts, Consent(yes or not self._inventory.was_found, self._ask))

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

    def _for_file(self, file: SaveFile) -> AbstractContextManager[Session]:
        return self._reading(file.inventory_for(self._inventory))._for_building("restore", start=True)

    def _for_api(self, command: str) -> AbstractContextManager[Session]:
        return self._access.session(command, self._inventory.control_planes, allow_unreachable=True, reads_only=True)

    def _run(
        self,
        command: str,
        work: Callable[Concatenate[Access, Reporter, More], None],
        *more: More.args,
        **named: More.kwargs,
    ) -> Result:
        """For work that connects only when it sees fit, since the machines may be off."""
        with self._access.reporting(command) as reporter:
            work(self._access, reporter, *more, **named)
        return reporter.result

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
