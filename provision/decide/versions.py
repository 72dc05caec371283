"""Choose the Kubernetes version."""

from provision.model.events import Note
from provision.model.version import DEFAULT_KUBERNETES, OLDEST_KUBERNETES, Version


def choose_version(
    wanted: Version | None, current: Version | None, installed: Version | None, keep_newer: bool
) -> tuple[Version, list[Note]]:
    """`current` is the cluster's version, and `installed` that of the control plane's kubeadm."""
    if keep_newer and current and wanted and wanted.is_older_than(current):
        text = f"The cluster runs Kubernetes {current}, newer than the {wanted} asked for. It is never downgraded."
        return current, [Note(text, warning=True)]
    usable = [v for v in (current, installed) if v and not v.is_older_than(OLDEST_KUBERNETES)]
    version = next((v for v in usable if wanted is None or wanted.accepts(v)), wanted or DEFAULT_KUBERNETES)
    if version.series > DEFAULT_KUBERNETES.series:
        return version, [Note(f"Kubernetes {version} is newer than {DEFAULT_KUBERNETES}, the newest one tested.")]
    return version, []
