"""Apply a manifest."""

from collections.abc import Iterator

from provision.engine.task import task
from provision.files.manifests import read_manifest
from provision.model.change import Apply, Change
from provision.model.fields import ManifestSource
from provision.model.host_facts import HostFacts
from provision.tasks.cluster.manifests import definitions_ready, running


@task
def apply(host: HostFacts, src: ManifestSource, wait: bool = True, timeout: float = 600) -> Iterator[Change]:
    """Apply a manifest from a file or a URL, and wait until what it starts runs. Run it on a control plane."""
    manifest = read_manifest(src)
    yield Apply(manifest.objects, f"apply {manifest.name}", on=host.name)
    for one in (*definitions_ready(manifest.objects, host.name), *running(manifest.objects, host.name)) if wait else ():
        one.seconds = timeout
        yield one
