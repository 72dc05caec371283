"""Names of container images."""

# The proof's pods. It is small, built for amd64 and arm64, and has a web server and a DNS client.
PROBE_IMAGE = "registry.k8s.io/e2e-test-images/busybox:1.36.1-1"


def qualified(image: str) -> str:
    """An image's name as the runtime stores it: with its registry and a tag."""
    first, slash, _ = image.partition("/")
    if not slash or not ("." in first or ":" in first or first == "localhost"):
        image = f"docker.io/{image}"
    if image.startswith("docker.io/") and image.count("/") == 1:
        image = image.replace("/", "/library/")
    return image if ":" in image.rpartition("/")[2] else f"{image}:latest"
