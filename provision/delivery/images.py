"""Load an image into a node's runtime, which checks every digest in it."""

import shlex

from provision.cache.images import StoredImage
from provision.delivery.sending import send
from provision.model.runtimes import Runtime
from provision.remote.shell import Shell

_LOAD: dict[Runtime, str] = {
    "containerd": "ctr --namespace k8s.io images import --platform linux/{architecture} -",
    "docker": "docker load",
    "cri-o": (
        """file=$(mktemp /var/tmp/provision-image.XXXXXX); trap 'rm -f "$file"' EXIT; cat > "$file"\n"""
        'skopeo --insecure-policy copy --quiet "docker-archive:$file" containers-storage:{name}'
    ),
}


def can_load(name: str, runtime: Runtime) -> bool:
    """Docker and CRI-O know an image by its digest only if they have pulled it themselves."""
    return runtime == "containerd" or "@" not in name


def load(shell: Shell, image: StoredImage, runtime: Runtime, architecture: str) -> None:
    script = _LOAD[runtime].format(architecture=shlex.quote(architecture), name=shlex.quote(image.name))
    send(shell, script, image.archive(), f"loading {image.name}")
