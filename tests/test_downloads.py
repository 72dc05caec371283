import hashlib
import threading
from contextlib import nullcontext
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from provision import InputError
from provision.files.downloads import cached_copy
from provision.files.manifests import read_manifest

MANIFEST = b"{apiVersion: v1, kind: Namespace, metadata: {name: a}}"
DIGEST = hashlib.sha256(MANIFEST).hexdigest()


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "net.yml").write_bytes(MANIFEST)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        http.url = f"http://127.0.0.1:{http.server_port}/net.yml"
        http.stop = lambda: (http.shutdown(), http.server_close())
        yield http
        http.shutdown()


def test_a_wrong_checksum_is_refused_and_not_cached(server):
    with pytest.raises(InputError, match=f"checksum .* is {DIGEST}"):
        read_manifest(server.url, "0" * 64)
    assert not cached_copy(server.url).exists()


@pytest.mark.parametrize("sha256", [DIGEST, None])
def test_with_no_network_a_cached_copy_serves(server, sha256):
    online = read_manifest(server.url, sha256)
    server.stop()
    assert read_manifest(server.url, sha256) == online


def test_a_missing_one_says_where_to_put_it_and_is_checked_there(server):
    server.stop()
    with pytest.raises(InputError, match="save it as") as caught:
        read_manifest(server.url, DIGEST)
    place = cached_copy(server.url)
    assert caught.value.message.endswith(str(place))
    place.write_bytes(MANIFEST + b" ")
    with pytest.raises(InputError, match="wrong checksum"):
        read_manifest(server.url, DIGEST)
    place.write_bytes(MANIFEST)
    assert read_manifest(server.url, DIGEST).objects[0]["kind"] == "Namespace"


def test_credentials_in_a_url_work_and_are_not_repeated(server):
    url = server.url.replace("//", "//bob:s3cret@") + "?token=s3cret"
    assert "s3cret" not in repr(read_manifest(url))
    with pytest.raises(InputError, match="not found") as caught:
        read_manifest(url.replace("net.yml", "nope.yml"))
    assert "s3cret" not in caught.value.message


def test_a_download_that_is_too_large_or_never_ends_is_refused(server, tmp_path, monkeypatch):
    with (tmp_path / "net.yml").open("wb") as file:
        file.truncate(2**26)
    with pytest.raises(InputError, match="larger than 50 MB"):
        read_manifest(server.url)
    monkeypatch.setattr("provision.files.downloads.MOST_SECONDS", -1)
    with pytest.raises(InputError, match="did not end in"):
        read_manifest(server.url)


@pytest.mark.parametrize("failures", [2, 3])
def test_a_server_that_fails_is_tried_three_times(server, monkeypatch, failures):
    serve, statuses = SimpleHTTPRequestHandler.do_GET, [503] * failures
    monkeypatch.setattr(
        SimpleHTTPRequestHandler, "do_GET", lambda h: h.send_error(statuses.pop()) if statuses else serve(h)
    )
    with pytest.raises(InputError, match="Service Unavailable") if failures == 3 else nullcontext():
        assert read_manifest(server.url).objects
    assert statuses == []
