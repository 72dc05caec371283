import pytest
from recorded import inventory

from provision import InputError
from provision.engine.playbook import PlaybookReader
from provision.tasks import TASKS


def read(folder, text, **variables):
    hosts = inventory(folder, "vars: {who: all}\ncontrol_planes: [cp1]\nworkers: {w1: {vars: {who: one}}, w2: }\n")
    (folder / "play.yml").write_text(text)
    return list(PlaybookReader(hosts, TASKS, variables).read(folder / "play.yml"))


def test_serial_splits_hosts_into_batches(tmp_path):
    (play,) = read(tmp_path, "- {hosts: all, serial: 2, tasks: [disable_swap]}")
    assert play.batches == (("cp1", "w1"), ("w2",))


def test_variables_come_from_the_host_and_reach_a_shell_quoted(tmp_path):
    text = "- hosts: workers\n  tasks:\n    - shell: echo {{ who }} {{ risky }} {{ risky | quote }} ${#PATH}\n"
    (play,) = read(tmp_path, text, risky="a; b")
    assert [arguments["cmd"] for arguments in play.steps[0].arguments.values()] == [
        "echo one 'a; b' 'a; b' ${#PATH}",
        "echo all 'a; b' 'a; b' ${#PATH}",
    ]


def test_the_built_in_playbooks_can_be_imported(tmp_path):
    assert read(tmp_path, "- import_playbook: prepare.yml")[0].name == "Prepare hosts"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hosts: all", "not a playbook"),
        ("- version: 2", "needs a newer provision"),
        ("- import_playbook: play.yml", "imports itself"),
        (
            "- hosts: all\n  tasks:\n    - disable_swop",
            "line 3: there is no task disable_swop. Did you mean disable_swap?",
        ),
        ("- {hosts: w9, tasks: []}", "no host or group 'w9'"),
        ("- {hosts: all, tasks: [{shell: a, copy: b}]}", "exactly one task"),
        ("- {hosts: all, tasks: [{copy: {dest: /a, contnt: b}}]}", "Did you mean content?"),
        ("- {hosts: all, tasks: [{shell: 'echo {{ nope }}'}]}", "'nope' is undefined"),
        ("- {hosts: all, library: nope.py, tasks: []}", "is not a Python file"),
    ],
)
def test_a_bad_playbook_is_refused_before_anything_runs(tmp_path, text, message):
    with pytest.raises(InputError) as caught:
        read(tmp_path, text)
    assert message in caught.value.message
