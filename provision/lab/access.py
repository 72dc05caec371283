"""The start of every run: its log, its machines and its connections."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from provision.cache.upstream import Upstream
from provision.delivery.courier import Courier
from provision.delivery.from_bundle import BundleCourier
from provision.delivery.from_cache import CacheCourier
from provision.engine.reporter import Reporter
from provision.inventory.settings import Inventory
from provision.lab import secrecy
from provision.lab.session import Session
from provision.lab.workspace import Workspace
from provision.machines import provider_of
from provision.machines.checkpoints import Checkpoints
from provision.machines.owner import MachineOwner
from provision.machines.provider import Provider
from provision.machines.sandbox.lifecycle import Sandbox
from provision.model.errors import InputError, Interruption, ProvisionError, TaskError
from provision.model.hosts import Host
from provision.model.result import Listener
from provision.remote.fleet import Fleet, connected
from provision.remote.lock import locked
from provision.remote.log import Timeline
from provision.remote.pace import Pace
from provision.remote.ssh.credentials import AskPassphrase, unlocked
from provision.remote.ssh.host_keys import HostKeys
from provision.remote.ssh.login import Logins, SshConnection


@dataclass
class Access:
    inventory: Inventory
    on_event: Listener
    ask_passphrase: AskPassphrase | None
    read: Callable[[], Inventory]
    timeline: Timeline | None = None

    def read_again(self) -> None:
        """After machines were started or stopped: a provider may have given their addresses when it was read."""
        self.inventory = self.read()

    def sandbox(self, reporter: Reporter) -> Sandbox:
        if not isinstance(provider := provider_of(self.inventory, reporter.progress), Sandbox):
            raise InputError(f"{self.inventory.path.name} does not say `machines: sandbox`, so it has no sandbox.")
        return provider

    def owner(self, reporter: Reporter, action: str, instead: str) -> MachineOwner:
        if not isinstance(provider := provider_of(self.inventory, reporter.progress), MachineOwner):
            raise InputError(f"provision did not make these machines, so it cannot {action}.\n{instead}")
        _refuse_obstacles(self.inventory.hosts)
        return provider

    def start_machines(self, reporter: Reporter) -> None:
        """Those that `up` starts by itself."""
        provider = provider_of(self.inventory, reporter.progress)
        if provider.start_step:
            self.refuse_after_cut_rollback(provider)
            with reporter.step(provider.start_step):
                provider.up()

    def boot(self, reporter: Reporter, owner: MachineOwner) -> None:
        self.refuse_after_cut_rollback(owner)
        with reporter.step("Start the machines"):
            owner.start()
        self.read_again()

    def refuse_after_cut_rollback(self, provider: Provider) -> None:
        if isinstance(provider, MachineOwner) and (cut := Checkpoints(provider).unfinished_rollback()):
            raise InputError(
                f"The rollback to {cut.name} did not finish, so the machines are half put back. "
                f"Run `{self.inventory.command('rollback', cut.name)}` again."
            )

    @contextmanager
    def reporting(self, command: str) -> Iterator[Reporter]:
        workspace = Workspace.of(self.inventory)
        log = workspace.new_log(command)
        log.timeline = self.timeline or log.timeline
        if is_secret := command in secrecy.MAY_TELL and workspace.progress.keeps_a_secret:
            secrecy.silence(log)
        reporter = Reporter(secrecy.without_progress(self.on_event) if is_secret else self.on_event, log, command)
        try:
            if self.inventory.was_found:
                reporter.note(f"This is {self.inventory.title}.")
            yield reporter
            if is_secret:
                reporter.result = secrecy.without_causes(reporter.result)
        except ProvisionError as error:
            reporter.log.write("-", f"{error.kind}: {error.message}")
            error.result = reporter.result
            # An InputError promises that nothing changed, so after a change it is a TaskError.
            if isinstance(error, InputError) and reporter.result.changes:
                late = TaskError(error.message, error.hosts)
                late.result = reporter.result
                raise late from error
            if is_secret:
                raise secrecy.reticent(error, command) from None
            raise

    @contextmanager
    def session(
        self, command: str, hosts: Iterable[Host], *, start: bool = False, **options: bool
    ) -> Iterator[Session]:
        """A run that is connected from its start to its end. The options are those of `joining`."""
        inventory, hosts = self.inventory, list(hosts)
        with self.reporting(command) as reporter:
            _refuse_obstacles(hosts)
            for note in inventory.notes:
                reporter.emit(note)
            if inventory.left_alone:
                reporter.note(f"Left alone, with no role: {', '.join(inventory.left_alone)}.")
            if start:
                self.start_machines(reporter)
            with self.joining(reporter, hosts, **options) as session:
                yield session

    @contextmanager
    def joining(
        self, reporter: Reporter, hosts: Iterable[Host], *, allow_unreachable: bool = False, reads_only: bool = False
    ) -> Iterator[Session]:
        """Connect. The hosts are locked for this run, unless it only reads."""
        workspace, pace = Workspace.of(self.inventory), Pace()
        inventory, hosts = self._located(reporter, list(hosts), allow_unreachable)
        host_keys = HostKeys(workspace.known_hosts, reporter.note)
        with ExitStack() as stack:
            fleet, missing = stack.enter_context(
                connected(hosts, host_keys, reporter.log, pace, allow_unreachable=allow_unreachable)
            )
            try:
                if not reads_only:
                    with reporter.log.timeline.timing("other", "lock the hosts, and wait for earlier runs"):
                        stack.enter_context(locked(fleet, reporter.command, reporter.progress))
                upstream = stack.enter_context(closing(Upstream(reporter.progress, inventory.local_mirror)))
                courier = _courier(inventory, fleet, reporter, upstream)
                yield Session(inventory, fleet, reporter, workspace, pace, missing, upstream, courier)
            except KeyboardInterrupt:
                unfinished = [(name, summary) for name, shell in fleet.items() for summary in shell.unfinished]
                raise Interruption(reporter.stopped_in, unfinished, reporter.result) from None

    @contextmanager
    def login(self, command: str, host: Host) -> Iterator[SshConnection]:
        """As the inventory's user, with no sudo and no lock."""
        with self.reporting(command) as reporter:
            _, (host,) = self._located(reporter, [host], allow_unreachable=False)
            with closing(Logins(HostKeys(Workspace.of(self.inventory).known_hosts, reporter.note))) as logins:
                link = logins.to(host)
                with link.resources:
                    yield link

    def _located(self, reporter: Reporter, hosts: list[Host], allow_unreachable: bool) -> tuple[Inventory, list[Host]]:
        _refuse_obstacles(hosts)
        inventory = provider_of(self.inventory, reporter.progress).located([] if allow_unreachable else hosts)
        names = {host.name for host in hosts}
        hosts = [host for host in inventory.hosts if host.name in names]
        return inventory, list(unlocked(hosts, self.ask_passphrase)) if self.ask_passphrase else hosts


def _refuse_obstacles(hosts: Sequence[Host]) -> None:
    if obstacles := dict.fromkeys(why for host in hosts for why in host.obstacles.values()):
        raise InputError("\n".join(obstacles), [host.name for host in hosts if host.obstacles])


def _courier(inventory: Inventory, fleet: Fleet, reporter: Reporter, upstream: Upstream) -> Courier | None:
    if inventory.bundle:
        return BundleCourier(fleet, reporter, inventory.bundle)
    return CacheCourier(fleet, reporter, upstream) if inventory.downloads_via else None
