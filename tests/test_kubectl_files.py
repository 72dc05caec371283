"""Which of this computer's files go to the node with a kubectl command."""

import shlex
from pathlib import Path

import pytest

from provision.lab.kubectl_files import KubectlCall

FILES = {
    "a.yml": "",
    "web": "",
    "id_rsa": "",
    "all/b.yaml": "",
    "all/secret.env": "",
    "all/deep/c.json": "",
    "base/kustomization.yaml": "resources: [d.yml]\nconfigMapGenerator: [{files: [k=e.txt], literals: [unused.yml]}]",
    "base/d.yml": "",
    "base/e.txt": "",
    "base/unused.yml": "",
    "prod/kustomization.yml": "resources: [../base, ../prod]\ntransformers: [t.yml]",
    "prod/t.yml": "path: p.yml",
    "prod/p.yml": "",
}
KUSTOMIZED = "base/d.yml base/e.txt base/kustomization.yaml prod/kustomization.yml prod/p.yml prod/t.yml"


@pytest.fixture(autouse=True)
def files(write, tmp_path, monkeypatch):
    write("", **FILES)
    (tmp_path / "all/link").symlink_to("../id_rsa")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("typed", "sent"),
    [
        ("apply -f a.yml", "a.yml"),
        ("-n web apply -fa.yml", "a.yml"),
        ("apply -f=a.yml,all", "a.yml all/b.yaml"),
        ("apply -Rf all", "all/b.yaml all/deep/c.json"),
        ("apply --filename all --recursive", "all/b.yaml all/deep/c.json"),
        ("apply -f '*.yml'", "a.yml"),
        ("apply -f https://127.0.0.1/a.yml", ""),
        ("apply -k prod", KUSTOMIZED),
        ("kustomize prod", KUSTOMIZED),
        ("create secret generic web --from-file=key=id_rsa --from-env-file all/secret.env", "all/secret.env id_rsa"),
        ("create configmap web --from-file all", "all/b.yaml all/secret.env"),
        ("create secret tls web --cert a.yml --key=id_rsa", "a.yml id_rsa"),
        ("get pods -o go-template-file=a.yml", "a.yml"),
        ("cp -c web all web:/tmp", "all/b.yaml all/deep/c.json all/secret.env"),
        ("logs -f web", ""),
        ("-n shop logs -pf web", ""),
        ("exec web -- tail -f a.yml", ""),
        ("get -nfa.yml pods", ""),
    ],
)
def test_only_the_files_that_kubectl_would_read_are_sent(typed, sent):
    call = KubectlCall(shlex.split(typed))
    assert sorted(path.as_posix() for path in call.reads if path.is_file()) == sent.split()
    assert call.words == shlex.split(typed)


def test_a_whole_path_leads_to_the_copy_and_never_to_the_nodes_own_file(tmp_path):
    call = KubectlCall(["apply", "-f", str(tmp_path / "a.yml"), f"--filename={tmp_path.parent / 'missing.yml'}"])
    assert call.words == ["apply", "-f", "a.yml", "--filename=../missing.yml"]


@pytest.mark.parametrize(
    ("typed", "wanted"),
    [
        ("apply -f -", True),
        ("apply -f-", True),
        ("set env deploy/a -e -", True),
        ("exec -it web -- sh", True),
        ("get pods", False),
        ("exec web -- sed -i x", False),
    ],
)
def test_the_input_is_left_for_the_next_command_unless_kubectl_reads_it(typed, wanted):
    assert KubectlCall(typed.split()).wants_input == wanted


@pytest.mark.parametrize(
    "typed", ["cp shop/web:/etc/hosts out", "kustomize prod -o out", "cluster-info dump --output-directory=out"]
)
def test_what_kubectl_writes_is_brought_here(typed):
    assert KubectlCall(typed.split()).writes == Path("out")
