"""A server on loopback that is laid out like cloud-images.ubuntu.com."""

import hashlib
import io
import json
import re
import tarfile
from contextlib import contextmanager
from dataclasses import dataclass, field

from loopback import QuietHandler, on_loopback

from provision.model.upstream import BOX_SOURCES, CLOUD_IMAGES


@dataclass
class Site:
    url: str = ""
    files: dict[str, bytes] = field(default_factory=dict)
    requests: list[tuple[str, str | None]] = field(default_factory=list)
    """Each one's file name and range."""
    takes_ranges: bool = True
    hangs_up_after: int | None = None

    def publish(self, provider, architecture, content):
        source = BOX_SOURCES[provider, architecture]
        path = source.url.removeprefix(CLOUD_IMAGES)
        name = path.rpartition("/")[2]
        sums = f"{'0' * 64} *{name}.manifest\n{hashlib.sha256(content).hexdigest()} *{name}\n"
        self.files |= {path: content, source.sums_url.removeprefix(CLOUD_IMAGES): sums.encode()}
        return path


def empty_box(provider):
    metadata, packed = json.dumps({"provider": provider}).encode(), io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        entry = tarfile.TarInfo("metadata.json")
        entry.size = len(metadata)
        archive.addfile(entry, io.BytesIO(metadata))
    return packed.getvalue()


@contextmanager
def image_site():
    site = Site()

    class Handler(QuietHandler):
        def do_GET(self):
            site.requests.append((self.path.rpartition("/")[2], self.headers["Range"]))
            if self.path not in site.files:
                return self.send_error(404)
            wanted = site.takes_ranges and re.fullmatch(r"bytes=(\d+)-", self.headers["Range"] or "")
            content = site.files[self.path][int(wanted[1]) if wanted else 0 :]
            self.send_response(206 if wanted else 200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return self.wfile.write(content[: site.hangs_up_after])

    with on_loopback(Handler) as address:
        site.url = f"http://{address}"
        yield site
