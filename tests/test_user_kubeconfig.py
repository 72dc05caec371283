import pytest
import yaml

from provision import InputError
from provision.lab.kubeconfig import merge_context, was_merged


def config(context, entry, secret="a", **extra):
    return {
        "clusters": [{"name": entry, "cluster": {"server": f"https://{entry}.test"}}],
        "users": [{"name": entry, "user": {"token": secret}}],
        "contexts": [{"name": context, "context": {"cluster": entry, "user": entry, **extra}}],
        "current-context": context,
    }


def test_one_context_is_added_then_updated_and_the_others_stay(tmp_path):
    path, theirs = tmp_path / "config", config("work", "work")
    path.write_text(yaml.safe_dump(theirs))
    assert not was_merged(path, config("lab", "provision-lab"))
    merge_context(path, config("lab", "provision-lab", "old", namespace="mine"))
    assert was_merged(path, config("lab", "provision-lab"))
    assert merge_context(path, config("lab", "provision-lab", "new")) == "lab"
    ours = config("lab", "provision-lab", "new", namespace="mine")
    expected = {key: theirs[key] + ours[key] for key in ("clusters", "users", "contexts")}
    assert yaml.safe_load(path.read_text()) == expected | {"current-context": "work"}


def test_a_context_of_the_users_keeps_its_name(tmp_path):
    path = tmp_path / "config"
    path.write_text(yaml.safe_dump(config("lab", "theirs")))
    assert merge_context(path, config("lab", "provision-lab")) == "provision-lab"
    assert yaml.safe_load(path.read_text())["contexts"][0] == config("lab", "theirs")["contexts"][0]


@pytest.mark.parametrize("text", ["a: [", "- a list", "clusters: 3"])
def test_a_broken_file_is_left_as_it_is(tmp_path, text):
    (tmp_path / "config").write_text(text)
    with pytest.raises(InputError):
        merge_context(tmp_path / "config", config("lab", "provision-lab"))
    assert (tmp_path / "config").read_text() == text
