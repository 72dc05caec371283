"""One module a subject. Each cause stands with its repair and its fault, and is found by itself."""

from provision.cni.networks import INSTALLABLE
from provision.doctor.cause import Cause, Layer
from provision.files.package import table_of

# Within a layer, a cause of an earlier subject is the deeper one. Subjects that are not listed come last.
_DEEPEST_FIRST = (
    *("host", "resources", "identity", "addresses", "runtime", "credentials", "cni_configs", "ranges", "leftovers"),
    *INSTALLABLE,  # A pod network's own causes.
    *("firewalls", "kubelet", "control_plane", "admission", "data_path", "workloads", "settings"),
)


def _depth(cause: Cause) -> tuple[Layer, int]:
    return cause.layer, (*_DEEPEST_FIRST, cause.subject).index(cause.subject)


_FOUND = table_of(__name__, Cause, lambda cause: cause.code)
CAUSES = {cause.code: cause for cause in sorted(_FOUND.values(), key=_depth)}
FAULTS = {code: cause.its_fault for code, cause in CAUSES.items() if cause.its_fault}
