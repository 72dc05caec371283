"""The key that is wrong in a kubeconfig is named, and no secret leaves its host."""

import base64
import random
import shutil
import subprocess

import pytest
import yaml
from mutations import Mutation, in_a_document

from provision.baseline.kubeconfigs import first_flaw
from provision.files.package import script_in
from provision.model.comparison import SettingSource

pytestmark = pytest.mark.skipif(not (shutil.which("sh") and shutil.which("openssl")), reason="needs sh and openssl")


@pytest.fixture(scope="module")
def kubeconfig(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    new = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key -out crt"
    subprocess.run(new.split(), cwd=folder, check=True, capture_output=True)
    key, certificate = (base64.b64encode((folder / name).read_bytes()).decode() for name in ("key", "crt"))
    cluster = {"server": "https://127.0.0.1:9", "certificate-authority-data": certificate}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "lab", "cluster": cluster}],
        "contexts": [{"name": "system:ann@lab", "context": {"cluster": "lab", "user": "system:ann"}}],
        "current-context": "system:ann@lab",
        "users": [{"name": "system:ann", "user": {"client-certificate": str(folder / "crt"), "client-key-data": key}}],
    }


def outline(folder, text):
    (folder / "a.conf").write_bytes(text.encode())
    script = script_in("facts", "fact.sh") + script_in("baseline", "kubeconfigs.sh") + '\noutline "$1"'
    return subprocess.run(["sh", "-c", script, "sh", folder / "a.conf"], capture_output=True, text=True).stdout


def flaw(folder, text):
    return first_flaw(SettingSource("kubelet", "a.conf"), outline(folder, text), "")


@pytest.mark.parametrize("seed", range(60))
def test_the_key_with_one_wrong_value_is_named(tmp_path, kubeconfig, seed):
    mutation = Mutation("", "a.conf", *in_a_document(kubeconfig, random.Random(seed)))
    found = flaw(tmp_path, mutation.text)
    # Clients assume the format, and the server is compared with the cluster's.
    if mutation.names <= ({"apiVersion", "kind"} if mutation.new is None else {"server"}):
        assert found is None
    else:
        assert mutation.is_named_in(str(found)), (str(mutation), str(found))


@pytest.mark.parametrize(
    "written",
    [
        yaml.safe_dump,
        lambda config: yaml.safe_dump(config).replace("\n", " # mine\r\n").rstrip(),
        lambda config: yaml.safe_dump(config, default_flow_style=True),
        lambda config: yaml.safe_dump(config, default_flow_style=None),
        lambda config: yaml.safe_dump(config, default_style='"', width=1 << 16),
        lambda config: yaml.safe_dump(config, default_style='"'),
    ],
)
def test_a_sound_file_has_no_flaw_however_it_is_written_and_shows_no_secret(tmp_path, kubeconfig, written):
    login = {"token": "Zq7hunter2", "password": "Zq7hunter2:x:"}
    login |= {"exec": {"env": [{"name": "A", "value": "Zq7hunter2"}], "args": ["Zq7hunter2"]}}
    text = written(kubeconfig | {"users": [*kubeconfig["users"], {"name": "other", "user": login}]})
    assert flaw(tmp_path, text) is None
    shown = outline(tmp_path, text)
    assert "Zq7hunter2" not in shown and kubeconfig["users"][0]["user"]["client-key-data"][40:60] not in shown
