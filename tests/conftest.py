import os
import socket
from pathlib import Path

import pytest
from hypothesis import settings
from running import seed_manifests

from provision.machines.computer import can_run_sandbox

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=200)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    """Keep the tests' logs, kubeconfigs and host keys out of the developer's own."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(home / "state"))
        patch.setenv("XDG_CACHE_HOME", str(home / "cache"))
        patch.setenv("KUBECONFIG", str(home / "kubeconfig"))
        patch.setenv("VAGRANT_HOME", str(home / "vagrant"))
        patch.setenv("VAGRANT_CHECKPOINT_DISABLE", "1")
        patch.delenv("SSH_AUTH_SOCK", raising=False)
        patch.delenv("PROVISION_INVENTORY", raising=False)
        seed_manifests()
        yield home


@pytest.fixture
def no_network(monkeypatch):
    for name in ("getaddrinfo", "socket"):
        monkeypatch.setattr(socket, name, lambda *_, **__: pytest.fail("tried to connect"))


@pytest.fixture
def write(tmp_path):
    def write(text, name="hosts", **beside):
        for file, content in {name: text, **{key.replace("__", "/"): value for key, value in beside.items()}}.items():
            (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / file).write_text(content, encoding="utf-8")
        return tmp_path / name

    return write


def pytest_collection_modifyitems(items):
    has_vagrant = Path("/usr/share/rubygems-integration/all/gems/vagrant-2.3.4").exists()
    for item in items:
        if item.get_closest_marker("needs_vagrant") and not has_vagrant and not os.environ.get("CI"):
            item.add_marker(pytest.mark.skip(reason="needs Debian 12's vagrant package"))
        if item.path.parent.name == "nodes":
            item.add_marker(pytest.mark.nodes)
            if not can_run_sandbox() and not os.environ.get("CI"):
                item.add_marker(pytest.mark.skip(reason="real nodes need Linux and root"))
    items.sort(key=lambda item: item.path.parent.name == "nodes")  # The quick tests first.
