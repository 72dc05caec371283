"""Small real images, and a server on loopback that serves files and a registry's protocol."""

import gzip
import hashlib
import json
import re
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from loopback import QuietHandler, on_loopback

from provision.cache.blobs import Blob, as_tar

OCI = "application/vnd.oci.image"


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def tar(files):
    return b"".join(as_tar({name: Blob.of(content) for name, content in files.items()}))


def config_of(layer, architecture):
    rootfs = {"type": "layers", "diff_ids": [f"sha256:{sha256(layer)}"]}
    return json.dumps({"architecture": architecture, "os": "linux", "rootfs": rootfs, "config": {}}).encode()


def published_image(path, tag, architectures=("386", "amd64", "arm64"), content=b""):
    """The files of a registry that has this image, with an index as upstream's images have."""
    files = {}

    def put(kind, media, body):
        files[f"v2/{path}/{kind}/sha256:{sha256(body)}"] = body
        return {"mediaType": f"{OCI}.{media}", "digest": f"sha256:{sha256(body)}", "size": len(body)}

    def manifest(architecture):
        layer = tar({"built-for": architecture.encode() + content})
        document = {
            "schemaVersion": 2,
            "mediaType": f"{OCI}.manifest.v1+json",
            "config": put("blobs", "config.v1+json", config_of(layer, architecture)),
            "layers": [put("blobs", "layer.v1.tar+gzip", gzip.compress(layer, 1, mtime=0))],
        }
        platform = {"os": "linux", "architecture": architecture}
        return put("manifests", "manifest.v1+json", json.dumps(document).encode()) | {"platform": platform}

    index = {"schemaVersion": 2, "mediaType": f"{OCI}.index.v1+json", "manifests": list(map(manifest, architectures))}
    files[f"v2/{path}/manifests/{tag}"] = json.dumps(index).encode()
    put("manifests", "index.v1+json", json.dumps(index).encode())
    return files


def docker_archive(names, architecture="amd64", **more):
    """As `docker save` wrote it before version 25."""
    layer = tar({"hello": b"hello"})
    listing = [{"Config": "config.json", "RepoTags": names, "Layers": ["one/layer.tar"]}]
    files = {"config.json": config_of(layer, architecture), "one/layer.tar": layer}
    return tar(files | {"manifest.json": json.dumps(listing).encode()} | more)


@dataclass
class Server:
    address: str = ""
    files: dict = field(default_factory=dict)
    requests: list = field(default_factory=list)
    """Each one's method, path and headers."""
    breaks_after: int | None = None
    takes_ranges: bool = True
    wants_token: bool = False
    """Then it also sends a request for a blob on to a store that refuses any token, as Docker Hub does."""
    pause: float = 0

    def ranges(self):
        return [headers["Range"] for method, _, headers in self.requests if method == "GET"]


@contextmanager
def server():
    state = Server()

    class Handler(QuietHandler):
        def do_GET(self):
            state.requests.append((self.command, self.path, self.headers))
            path = self.path[1:].partition("?")[0]
            if path == "token":
                return self.answer(200, b'{"token": "granted"}')
            if path.startswith("store/"):
                return self.answer(400) if self.headers["Authorization"] else self.file(path.removeprefix("store/"))
            if state.wants_token and self.headers["Authorization"] != "Bearer granted":
                challenge = (
                    'Bearer realm="https://auth.example.test/token",service="hub",scope="repository:a:pull,push"'
                )
                return self.answer(401, **{"WWW-Authenticate": challenge})
            if state.wants_token and "/blobs/" in path:
                return self.answer(307, Location=f"/store/{path}")
            return self.file(path)

        do_HEAD = do_GET

        def file(self, path):
            if (content := state.files.get(path)) is None:
                return self.answer(404)
            wanted = state.takes_ranges and re.fullmatch(r"bytes=(\d+)-", self.headers["Range"] or "")
            if wanted and int(wanted[1]) >= len(content):
                return self.answer(416)
            digest = {"Docker-Content-Digest": f"sha256:{sha256(content)}"}
            return self.answer(206 if wanted else 200, content[int(wanted[1]) if wanted else 0 :], **digest)

        def answer(self, status, body=b"", **headers):
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            time.sleep(state.pause)
            with suppress(ConnectionError):
                self.wfile.write(body[: state.breaks_after] if self.command == "GET" else b"")

    with on_loopback(Handler) as state.address:
        yield state
