"""The changes that install Helm on a control plane, and that run it there."""

import base64
import json
import re
import shlex
from collections.abc import Iterator
from functools import partial

from provision.files.package import script_in
from provision.model import upstream
from provision.model.change import Change, Wait
from provision.model.charts import OWNER_LABEL, SOURCE_LABEL, STUCK_STATES, ChartArchive, WantedRelease
from provision.model.fields import Mirrors
from provision.model.host_facts import HostFacts
from provision.model.paths import ADMIN_CONF, HELM, HELM_FOLDER
from provision.model.version import Version
from provision.tasks.cluster.helm_failure import explain
from provision.tasks.cluster.manifests import running
from provision.tasks.node.downloads import PROGRAMS_FOLDER, Download, downloading

# In a pod's status. No waiting cures these.
_HOPELESS = (
    '"reason":"(InvalidImageName|ErrImageNeverPull)"|'
    '(not found|manifest unknown|pull access denied)[^}]*"reason":"(ErrImagePull|ImagePullBackOff)"'
)
_SECONDS_TO_ROLL_BACK = 300


def has_helm(host: HostFacts) -> bool:
    return host.programs.get("helm") == upstream.HELM_VERSION


def installing_helm(host: HostFacts, mirrors: Mirrors) -> Iterator[Change]:
    if not has_helm(host):
        archive = Download.archive(upstream.helm(host.system.architecture), HELM_FOLDER, strip=1)
        for_people = f"command -v helm > /dev/null || ln -sf {HELM} {PROGRAMS_FOLDER}/helm"
        yield downloading(f"install Helm {upstream.HELM_VERSION}", mirrors, [archive], before_installing=for_people)


def releasing(release: WantedRelease, on: str, seconds: float) -> Iterator[Change]:
    chart, archive, installed = release.settings, release.archive, release.installed
    if not archive:
        waits: list[Wait] = list(running(installed.objects if installed else (), on))
        for wait in waits:
            wait.seconds = seconds
        yield from waits
        return
    if installed and installed.status in STUCK_STATES:
        yield ending_the_unfinished(chart.name, chart.namespace, on)
    labels = f"{OWNER_LABEL}={release.owner},{SOURCE_LABEL}={release.source_digest}"
    settings = {"LABELS": labels, "SECONDS_TO_WAIT": f"{seconds:.0f}", "HOPELESS": _HOPELESS}
    upgrade = script_in("tasks.cluster", "helm_upgrade.sh", **settings)
    yield Change(
        _script(chart.name, chart.namespace, f"exec 2>&1\n{upgrade}"),
        f"{'upgrade' if installed else 'install'} the release {chart.name} ({archive.name} {archive.version})",
        _input(release, archive),
        on=on,
        timeout=3 * seconds + _SECONDS_TO_ROLL_BACK,  # Helm gives its hooks, before and after, as long again.
        explain=partial(explain, release, seconds),
        fed_by_hand=_by_hand(release, archive, labels),
        outdates="cluster",
    )


def uninstalling(name: str, namespace: str, on: str, seconds: float) -> Change:
    arguments = f"uninstall {name} --ignore-not-found --wait --timeout {seconds:.0f}s"
    return Change(
        _script(name, namespace, f"h {arguments}"),
        f"remove the release {name}",
        on=on,
        timeout=3 * seconds,
        by_hand=f"helm --namespace {namespace} {arguments}",
        advice=f"If one of its hooks fails, run on {on}: helm uninstall {name} --namespace {namespace} --no-hooks",
        outdates="cluster",
    )


def ending_the_unfinished(name: str, namespace: str, on: str) -> Change:
    return Change(
        _script(name, namespace, "end_the_unfinished"),
        f"end the unfinished operation on the release {name}",
        on=on,
        by_hand=shlex.join(["helm", "rollback", name, "--namespace", namespace]),
        outdates="cluster",
    )


def rendering(release: WantedRelease, kubernetes: Version) -> tuple[str, str]:
    """A script that prints the chart's objects and changes nothing, and its input."""
    assert release.archive
    command = 'h template "$NAME" "$work/chart.tgz" --values "$work/values.json" --skip-tests'
    script = f"take_input; {command} --kube-version {kubernetes} 2> /dev/null"  # Its errors may quote a value.
    return _script(release.settings.name, release.settings.namespace, script), _input(release, release.archive)


def _script(name: str, namespace: str, rest: str) -> str:
    settings = {"HELM": HELM, "KUBECONFIG": ADMIN_CONF, "NAME": name, "NAMESPACE": namespace}
    return script_in("tasks.cluster", "helm.sh", **settings) + rest


def _input(release: WantedRelease, archive: ChartArchive) -> str:
    return f"{_values(release)}\n{base64.encodebytes(archive.content).decode()}"


def _values(release: WantedRelease) -> str:
    """As one line of JSON. Helm reads that as YAML, which has no surrogate pairs, and line breaks of its own."""
    text = json.dumps(release.values, ensure_ascii=False)
    return re.sub("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]", lambda found: f"\\u{ord(found[0]):04x}", text)


def _by_hand(release: WantedRelease, archive: ChartArchive, labels: str) -> tuple[tuple[str, bytes], ...]:
    chart, copy = release.settings, f"/root/{release.settings.name}.tgz"
    if chart.is_local:
        sent, where = [(f"'base64 -di > {copy}'", base64.encodebytes(archive.content))], [copy]
    elif chart.repo and not chart.repo.startswith("oci://"):
        sent, where = [], [chart.chart, "--repo", chart.repo, "--version", archive.version]
    else:
        sent, where = [], [chart.source, "--version", archive.version]
    command = ["helm", "upgrade", "--install", chart.name, *where, "--namespace", chart.namespace, "--create-namespace"]
    return (*sent, (shlex.join([*command, "--labels", labels, "--wait", "--values", "-"]), _values(release).encode()))
