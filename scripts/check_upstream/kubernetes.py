"""Whether the default Kubernetes is still a good default, and the table's ends of life are upstream's."""

from collections.abc import Iterator
from datetime import date

import yaml

from check_upstream import web
from check_upstream.report import CheckError, Report
from provision.cni.networks.calico import CALICO
from provision.model.upstream import DEFAULT_KUBERNETES, END_OF_LIFE, OLDEST_KUBERNETES, RELEASE_SCHEDULE, release_for
from provision.model.version import Version


def check(report: Report) -> None:
    with report.check(f"support for the default Kubernetes, {DEFAULT_KUBERNETES}") as remark:
        remark(report.lasting(END_OF_LIFE[DEFAULT_KUBERNETES]))
    calico = release_for(CALICO.releases, DEFAULT_KUBERNETES)
    with report.check(f"Calico {calico.version} with the default Kubernetes"):
        oldest, newest = calico.oldest_kubernetes, calico.newest_kubernetes
        if not newest or not oldest.series <= DEFAULT_KUBERNETES.series <= newest.series:
            raise CheckError(f"it is tested with {oldest} to {newest}, not with {DEFAULT_KUBERNETES}")
    with report.check("release schedule"):
        if found := list(differences(web.get(RELEASE_SCHEDULE), report.today)):
            raise CheckError("; ".join(found))


def differences(schedule: bytes, today: date) -> Iterator[str]:
    """Upstream's schedule lists the minors that it still supports."""
    entries = yaml.load(schedule, yaml.BaseLoader)["schedules"]  # All as text, or an unquoted 1.40 would be 1.4.
    ends = {Version.parse(entry["release"]): date.fromisoformat(entry["endOfLifeDate"]) for entry in entries}
    for minor, end in ends.items():
        if minor in END_OF_LIFE and END_OF_LIFE[minor] != end:
            yield f"{minor} ends on {end}, and the table says {END_OF_LIFE[minor]}"
        elif minor not in END_OF_LIFE and OLDEST_KUBERNETES.is_older_than(minor):
            yield f"the table lacks {minor}, which ends on {end}"
    for minor, end in END_OF_LIFE.items():
        if minor not in ends and end >= today:
            yield f"it lacks {minor}, which the table has as supported until {end}"
