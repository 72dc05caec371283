"""kubectl, run on a control plane, so that this computer needs neither the program nor a route to the API."""

import json
import shlex
from dataclasses import dataclass

from provision.model.documents import Document
from provision.model.paths import KUBECTL
from provision.model.result import Output
from provision.remote.shell import Shell, failure

SHORT_LIVED = "GOGC=off GOMEMLIMIT=200MiB"
"""For a Go program that runs for a moment, and would spend a third of it collecting garbage."""

_USUAL_SECONDS = 30


@dataclass(frozen=True)
class Kubectl:
    shell: Shell
    server: str | None = None
    """In place of the one that admin.conf names."""

    @property
    def patience(self) -> int:
        """The seconds that a request may take."""
        return self.shell.pace.timeout(_USUAL_SECONDS)

    def __call__(self, *arguments: str, stdin: str = "", seconds: int | None = None) -> Output:
        """Never raises for a failed or slow request: the caller judges the output."""
        seconds = seconds or self.patience
        command = shlex.join([f"--server={self.server}", *arguments] if self.server else arguments)
        return self.shell.run(
            f"{SHORT_LIVED} timeout {seconds} {KUBECTL} {command} || "
            f'{{ status=$?; [ $status != 124 ] || echo "no answer in {seconds} s" >&2; exit $status; }}',
            stdin,
            timeout=seconds + 60,
            check=False,
            log_as=f"kubectl {command}",
        )

    def objects(self, kinds: str, *options: str) -> list[Document]:
        """In all namespaces. There are none of a kind that the cluster does not know."""
        output = self("get", kinds, *options, "--all-namespaces", "--output=json")
        if not output.ok and "doesn't have a resource type" not in output.complaint:
            raise failure(output, f"kubectl get {kinds}")
        return json.loads(output.stdout)["items"] if output.ok else []
