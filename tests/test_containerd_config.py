import tomllib

import pytest

from provision.model.version import Version
from provision.tasks.node.containerd_config import Needs, edited, with_mirror

ONE, TWO = Version(1, 7, 24), Version(2, 2, 1)
NEEDS = Needs("registry.k8s.io/pause:3.10", True, {"docker.io": "http://mirror.test"}, False)
CRI = "io.containerd.grpc.v1.cri"
RUNTIME, IMAGES = "io.containerd.cri.v1.runtime", "io.containerd.cri.v1.images"


def settle(text, version):
    once = edited(text, version, NEEDS)
    assert edited(once, version, NEEDS) == once
    return tomllib.loads(once)


@pytest.mark.parametrize("text", ["", 'disabled_plugins = ["cri"]\n'])
def test_an_empty_or_dockers_file_gets_the_programs_own_format(text):
    old, new = settle(text, ONE), settle(text, TWO)
    assert (old["version"], new["version"]) == (2, 3)
    assert not old.get("disabled_plugins")
    assert old["plugins"][CRI]["containerd"]["runtimes"]["runc"]["options"]["SystemdCgroup"] is True
    assert old["plugins"][CRI]["sandbox_image"] == NEEDS.pause_image
    assert new["plugins"][RUNTIME]["containerd"]["runtimes"]["runc"]["options"]["SystemdCgroup"] is True
    assert new["plugins"][IMAGES]["pinned_images"]["sandbox"] == NEEDS.pause_image


def test_an_old_file_under_a_new_program_keeps_its_format_and_the_users_settings():
    text = f'# mine\nversion = 2\nroot = "/data"\n[plugins."{CRI}".cni]\nbin_dir = "/usr/lib/cni"\nmax_conf_num = 1\n'
    config = settle(text, TWO)
    assert (config["root"], list(config["plugins"])) == ("/data", [CRI])
    assert config["plugins"][CRI]["cni"] == {"bin_dir": "/opt/cni/bin", "max_conf_num": 1}
    assert edited(text, TWO, NEEDS).startswith("# mine\n")


def test_a_list_of_plugin_directories_is_extended_and_never_doubled():
    config = settle(f"version = 3\n[plugins.'{RUNTIME}'.cni]\nbin_dir = ''\nbin_dirs = ['/usr/lib/cni']\n", TWO)
    assert config["plugins"][RUNTIME]["cni"] == {"bin_dir": "", "bin_dirs": ["/opt/cni/bin", "/usr/lib/cni"]}


def test_inline_mirrors_stay_inline():
    text = f'version = 2\n[plugins."{CRI}".registry.mirrors."docker.io"]\nendpoint = ["http://mine.test"]\n'
    registry = settle(text, ONE)["plugins"][CRI]["registry"]
    assert registry == {"mirrors": {"docker.io": {"endpoint": ["http://mirror.test", "http://mine.test"]}}}


def test_the_first_format_is_carried_over():
    config = settle("[plugins.cri]\nenable_selinux = true\n", ONE)
    assert config["plugins"][CRI]["enable_selinux"] is True


def test_dotted_keys_keep_their_meaning():
    text = f'version = 2\n[plugins."{CRI}"]\ncontainerd.snapshotter = "zfs"\ncontainerd.default_runtime_name = "runc"\n'
    settings = settle(text, ONE)["plugins"][CRI]["containerd"]
    assert (settings["snapshotter"], settings["runtimes"]["runc"]["options"]) == ("zfs", {"SystemdCgroup": True})


def test_a_mirror_goes_ahead_of_the_users_own_and_its_password_becomes_a_header():
    url = "https://a:b@new.test"
    text = with_mirror('server = "https://x.test"\n[host."https://old.test"]\nskip_verify = true\n', url)
    assert with_mirror(text, url) == text
    new, old = tomllib.loads(text)["host"].items()
    assert (new[0], new[1]["header"]) == ("https://new.test", {"authorization": "Basic YTpi"})
    assert old == ("https://old.test", {"skip_verify": True})
