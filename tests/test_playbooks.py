import pytest
from recorded import arguments_of, inventory

from provision import InputError
from provision.engine.playbook import PlaybookReader
from provision.engine.scope import RunOptions, RunVariables
from provision.tasks import TASKS


def lab(folder, **variables):
    hosts = inventory(folder, "vars: {who: all}\ncontrol_planes: [cp1]\nworkers: {w1: {vars: {who: one}}, w2: }\n")
    return RunVariables(hosts, RunOptions(variables))


def read(folder, text, **variables):
    (folder / "play.yml").write_text(text)
    return PlaybookReader(lab(folder, **variables), TASKS).read(folder / "play.yml")


def test_serial_splits_hosts_into_batches(tmp_path):
    (play,) = read(tmp_path, "- {hosts: all, serial: 2, tasks: [disable_swap]}")
    assert play.batches == (("cp1", "w1"), ("w2",))


def contents(folder, play_variables, **variables):
    text = f"- hosts: workers\n  vars: {play_variables}\n  tasks: [copy: {{dest: /a, content: '{{{{ a }}}}'}}]\n"
    (play,) = read(folder, text, **variables)
    return [arguments_of(play, play.steps[-1], host, lab(folder, **variables))["content"] for host in play.hosts]


@pytest.mark.parametrize(
    ("play_variables", "expected"),
    [
        ("{a: '{{ who }}'}", "one all"),
        ("{a: '{{ b }}/a', b: '{{ c.d[0] }}/b', c: {d: ['{{ who }}']}}", "one/b/a all/b/a"),
        ("{a: '{{ who }}', who: play}", "play play"),
        ("{a: '{{ who }}', who: '{{ who }}!'}", "one! all!"),
        ("{a: '{{ a | default(b) }}', b: x}", "x x"),
        ("{a: '{{ namespace }}', namespace: '{{ range }}', range: x}", "x x"),
        ("{a: '{% for b in [1] %}{{ b }}{% endfor %}', b: '{{ a }}'}", "1 1"),
    ],
)
def test_a_plays_variables_refer_to_the_hosts_and_to_each_other(tmp_path, play_variables, expected):
    assert contents(tmp_path, play_variables) == expected.split()


def test_a_given_variable_wins_inside_the_plays_and_stays_text(tmp_path):
    assert contents(tmp_path, "{a: '{{ b }}!', b: '{{ a }}'}", b="{{ who }}") == ["{{ who }}!"] * 2


@pytest.mark.parametrize(
    ("play_variables", "message"),
    [
        ("{a: '{{ b }}', b: ['{{ c }}'], c: '{{ a }}'}", "in a circle: a -> b -> c -> a"),
        ("{a: 'x{{ a }}'}", "a refers to itself"),
        ("{a: '{{ b }}', b: '{{ nope }}'}", "b: 'nope' is undefined"),
        ("{a: '{{ b }}', b: '{{ 1 + }}'}", "b: unexpected"),
        ("{a: '{{ who | code }}'}", "a: the filter code works only in"),
        (
            "{a0: x, " + ", ".join(f"a{n + 1}: ['{{{{ a{n} }}}}', '{{{{ a{n} }}}}']" for n in range(40)) + "}",
            "too much",
        ),
    ],
    ids=["circle", "itself", "undefined", "syntax", "code", "doubling"],
)
def test_a_variable_that_has_no_value_is_named(tmp_path, play_variables, message):
    with pytest.raises(InputError, match=f"line 2: vars, for w1: .*{message}"):
        contents(tmp_path, play_variables)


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
        ("- {hosts: all, tasks: [{shell: ' '}]}", "cmd: the script is empty"),
        ("- {hosts: all, tasks: [{shell: [a, b]}]}", "a script is text"),
        ("- {hosts: all, library: nope.py, tasks: []}", "is not a Python file"),
    ],
)
def test_a_bad_playbook_is_refused_before_anything_runs(tmp_path, text, message):
    with pytest.raises(InputError) as caught:
        read(tmp_path, text)
    assert message in caught.value.message
