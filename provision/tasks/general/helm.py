"""Install or remove a Helm chart."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Literal

from pydantic import ValidationError

from provision.decide.charts import wanted_release, with_facts
from provision.engine.target import Target
from provision.engine.task import task
from provision.facts.releases import is_whole, observe_releases
from provision.files.charts import read_values
from provision.files.yaml_file import explain
from provision.model.change import Change
from provision.model.charts import ChartRepository, ChartSettings, NamespaceName, ReleaseName
from provision.model.fields import DownloadSettings
from provision.model.host_facts import HostFacts
from provision.tasks.cluster.helm import installing_helm, releasing, uninstalling


@task
def helm(
    target: Target,
    host: HostFacts,
    download_settings: DownloadSettings,
    name: ReleaseName,
    chart: str | None = None,
    repo: ChartRepository | None = None,
    version: str | None = None,
    namespace: NamespaceName = "default",
    values: dict[str, Any] | str | list[dict[str, Any] | str] | None = None,
    state: Literal["present", "absent"] = "present",
    timeout: float = 600,
) -> Iterator[Change]:
    """Install or upgrade a chart as an entry in `charts` does, and wait until it runs. Run it on a control plane."""
    if not host.kubernetes.control_plane:
        raise ValueError("run this task on a control plane")
    installed = observe_releases(target.shell).get((namespace, name))
    if state == "absent":
        if installed:
            yield from installing_helm(host, download_settings.mirrors)
            yield uninstalling(name, namespace, host.name, timeout)
        return
    given = {"name": name, "chart": chart, "repo": repo, "version": version, "namespace": namespace, "values": values}
    try:
        settings = ChartSettings.model_validate(given, context={"folder": target.folders.own})
    except ValidationError as error:
        raise ValueError(explain(error, ChartSettings)[1]) from None
    has_all = partial(is_whole, target.shell)
    filled_in = with_facts(read_values(settings), lambda: target.variables["cluster"])
    release = wanted_release(settings, "playbook", filled_in, installed, has_all, download_settings)
    if release.archive:
        yield from installing_helm(host, download_settings.mirrors)
    yield from releasing(release, host.name, timeout)
