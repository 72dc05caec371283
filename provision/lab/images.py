"""Put images that this computer has on the nodes."""

from collections.abc import Sequence

from provision.cache.archives import LocalImage
from provision.decide.runtimes import choose_runtime
from provision.delivery.images import can_load, load
from provision.engine.apply import Planned
from provision.lab.session import Session
from provision.model.errors import InputError
from provision.model.result import Changed, ChangeRecord
from provision.model.runtimes import SERVICES
from provision.model.snapshot import Snapshot
from provision.remote.fleet import in_parallel
from provision.tasks.node.images import install_loader


def load_images(session: Session, images: Sequence[LocalImage]) -> None:
    hosts, reporter = session.observer.hosts(), session.reporter
    runtimes = {name: choose_runtime(session.inventory, Snapshot(hosts), name) for name in hosts}
    if idle := [name for name, runtime in runtimes.items() if not hosts[name].service(SERVICES[runtime][0]).active]:
        raise InputError(f"No container runtime runs on {', '.join(idle)}. `provision up` sees to that.", idle)
    for runtime in set(runtimes.values()):
        if named := [image.name for image in images if not can_load(image.name, runtime)]:
            raise InputError(f"{runtime} cannot load an image under a digest. Give {named[0]} a tag.")
    built = {name: [image.built_for(host.system.architecture) for image in images] for name, host in hosts.items()}

    def load_on(name: str) -> None:
        shell, host = session.fleet[name], hosts[name]
        for install in install_loader(host, runtimes[name]):
            session.applier().apply_one(Planned(ChangeRecord(name, "load_images", install.summary), install))
        for image in built[name]:
            reporter.progress(f"{name}: loading {image.name}")
            load(shell, image, runtimes[name], host.system.architecture)
            reporter.emit(Changed(ChangeRecord(name, "load_images", f"load {image.name}")))

    with reporter.step("Load images", counts_changes=True):
        in_parallel(load_on, hosts)
    for image in (image for image in images if image.name.endswith(":latest")):
        reporter.note(asks_the_registry(image.name), warning=True)


def asks_the_registry(image: str) -> str:
    return (
        f"A pod asks the registry for {image}, even though its node has it. "
        "Use a tag other than `latest`, or set `imagePullPolicy: IfNotPresent`."
    )
