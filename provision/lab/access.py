"""The start of every run: its log, its machines and its connections."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from provision.cache.upstream import Upstream
from provision.delivery.courier import Courier
from provision.delivery.from_bundle import BundleCourier
from provision.delivery.from_cache import CacheCourier
from provision.engine.reporter import Reporter
from provision.inventory.settings import Inventory
from provision.lab.session import Session
from provision.lab.workspace import Workspace
from provision.machines import provider_of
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


@dataclass(frozen=True)
class Access:
    inventory: Inventory
    on_event: Listener
    ask_passphrase: AskPassphrase | None
    timeline: Timeline | None = None

    def sandbox(self, reporter: Reporter) -> Sandbox:
        if not isinstance(provider := provider_of(self.inventory, reporter.progress), Sandbox):
            raise InputError(f"{self.inventory.path.name} does not say `machines: sandbox`, so it has no sandbox.")
        return provider

    def start_machines(self, reporter: Reporter) -> None:
        provider = provider_of(self.inventory, reporter.progress)
        if provider.start_step:
            with reporter.step(provider.start_step):
                provider.up()

    @contextmanager
    def reporting(self, command: str) -> Iterator[Reporter]:
        log = Workspace.of(self.inventory).new_log(command)
        log.timeline = self.timeline or log.timeline
        reporter = Reporter(self.on_event, log)
        try:
            yield reporter
        except ProvisionError as error:
            reporter.log.write("-", f"{error.kind}: {error.message}")
            error.result = reporter.result
            # An InputError promises that nothing changed, so after a change it is a TaskError.
            if isinstance(error, InputError) and reporter.result.changes:
                late = TaskError(error.message, error.hosts)
                late.result = reporter.result
                raise late from error
            raise

    @contextmanager
    def session(
        self,
        command: str,
        hosts: Iterable[Host],
        *,
        start: bool = False,
        allow_unreachable: bool = False,
        reads_only: bool = False,
    ) -> Iterator[Session]:
        """The hosts are locked for this run, unless it only reads."""
        inventory, workspace, hosts = self.inventory, Workspace.of(self.inventory), list(hosts)
        with self.reporting(command) as reporter:
            if obstacles := dict.fromkeys(why for host in hosts for why in host.obstacles.values()):
                raise InputError("\n".join(obstacles), [host.name for host in hosts if host.obstacles])
            for note in inventory.notes:
                reporter.emit(note)
            if inventory.left_alone:
                reporter.note(f"Left alone, with no role: {', '.join(inventory.left_alone)}.")
            if start:
                self.start_machines(reporter)
            inventory = provider_of(inventory, reporter.progress).located([] if allow_unreachable else hosts)
            names = {host.name for host in hosts}
            hosts = [host for host in inventory.hosts if host.name in names]
            if self.ask_passphrase:
                hosts = unlocked(hosts, self.ask_passphrase)
            host_keys, pace = HostKeys(workspace.known_hosts, reporter.note), Pace()
            with ExitStack() as stack:
                fleet, missing = stack.enter_context(
                    connected(hosts, host_keys, reporter.log, pace, allow_unreachable=allow_unreachable)
                )
                try:
                    if not reads_only:
                        with reporter.log.timeline.timing("other", "lock the hosts, and wait for earlier runs"):
                            stack.enter_context(locked(fleet, command, reporter.progress))
                    upstream = stack.enter_context(closing(Upstream(reporter.progress, inventory.local_mirror)))
                    courier = _courier(inventory, fleet, reporter, upstream)
                    yield Session(inventory, fleet, reporter, workspace, pace, missing, upstream, courier)
                except KeyboardInterrupt:
                    unfinished = [(name, summary) for name, shell in fleet.items() for summary in shell.unfinished]
                    raise Interruption(reporter.stopped_in, unfinished, reporter.result) from None


def _courier(inventory: Inventory, fleet: Fleet, reporter: Reporter, upstream: Upstream) -> Courier | None:
    if inventory.bundle:
        return BundleCourier(fleet, reporter, inventory.bundle)
    return CacheCourier(fleet, reporter, upstream) if inventory.downloads_via else None
