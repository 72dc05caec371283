"""What a comparison with Ansible on one node cannot show: several hosts, mistakes, secrets and the command line."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from recorded import inventory
from running import provision
from test_engine import ANSIBLE, changes, run, said, shown, statuses

from provision import InputError, Lab, Note, TaskError
from provision.lab.loading import load_inventory
from provision.tasks.general.paths import Attributes

THREE = "control_planes: [cp1]\nworkers: [w1, w2]\n"
ON_W1 = "when: inventory_hostname == 'w1'"


def play(*tasks, hosts="all", more=""):
    return f"- hosts: '{hosts}'\n  gather_facts: false\n{more and f'  {more}'}\n  tasks:\n" + "".join(
        f"  - {t}\n" for t in tasks
    )


def failing(folder, playbook, **options):
    with pytest.raises(TaskError) as caught:
        run(folder, playbook, **options)
    return caught.value


def test_a_failure_stops_the_other_hosts_and_names_the_handlers_that_wait(tmp_path):
    tasks = ("{shell: ':', notify: h}", f"{{fail: msg=no, {ON_W1}}}", "debug:")
    error = failing(tmp_path, play(*tasks, more="handlers: [{name: h, debug: }]"))
    assert (error.hosts, error.message, shown(error.events)) == (("w1",), "w1: fail: no", [])
    assert Note("The handler 'h' has not run on cp1, w1.", True) in error.events


def test_without_fatal_errors_the_others_go_on_through_later_plays(tmp_path):
    first = play(f"{{fail: , {ON_W1}}}", "debug: var=ansible_play_hosts[-1]", more="any_errors_fatal: false")
    error = failing(tmp_path, first + play("debug: msg=later"))
    assert (error.hosts, shown(error.events)) == (("w1",), ["cp1 ansible_play_hosts[-1]: cp1", "cp1 later"])


def test_only_the_host_that_failed_is_rescued_and_the_other_finishes_the_block(tmp_path):
    block = (
        f"{{block: [{{fail: , {ON_W1}}}, debug: msg=rest], rescue: [debug: msg=rescue], always: [debug: msg=always]}}"
    )
    assert shown(run(tmp_path, play(block))) == ["cp1 always", "cp1 rest", "w1 always", "w1 rescue"]


def test_always_runs_on_every_host_before_a_failure_ends_the_run(tmp_path):
    error = failing(tmp_path, play(f"{{block: [{{fail: , {ON_W1}}}], always: [debug: msg=always]}}", "debug:"))
    assert shown(error.events) == ["cp1 always", "w1 always"]


def test_each_turn_that_fails_is_told(tmp_path):
    error = failing(tmp_path, play("{fail: 'msg={{ item }}', loop: [a, b, c], when: item != 'b'}", hosts="cp1"))
    assert error.message == "cp1: fail: a\ncp1: fail: c"


def test_one_hosts_result_reaches_another(tmp_path):
    first = play("{shell: echo join me, register: token}", hosts="control_planes")
    second = play("debug: msg={{ hostvars[groups.control_planes[0]].token.stdout }}", hosts="workers")
    assert shown(run(tmp_path, first + second)) == ["w1 join me"]


def test_hosts_that_edit_one_delegates_file_lose_no_line(tmp_path):
    task = f"{{lineinfile: path={tmp_path}/all create=yes line=x-{{{{inventory_hostname}}}}, delegate_to: cp1}}"
    run(
        tmp_path,
        play(task.replace("lineinfile: ", 'lineinfile: "').replace(", del", '", del')),
        inventory(tmp_path, THREE),
    )
    assert (tmp_path / "all").read_text() == "x-cp1\nx-w1\nx-w2\n"


def test_what_a_host_printed_is_never_a_template(tmp_path):
    (tmp_path / "text").write_text("{{ lookup('env', 'HOME') }}")
    tasks = (
        "{command: cat text, register: r}",
        "set_fact: {a: '{{ r.stdout }}'}",
        "{debug: {msg: '{{ item }}{{ b }}'}, loop: ['{{ a }}']}",
    )
    (line,) = shown(run(tmp_path, play(*tasks, hosts="cp1", more="vars: {b: '{{ a }}'}")))
    assert line.count("{{ lookup('env', 'HOME') }}") == 3


@pytest.mark.parametrize(
    "task",
    [
        "shell: echo {{ secret }} hunter2; exit {{ status }}",
        "command: sh -c 'echo {{ secret }} >&2; exit {{ status }}'",
        "copy: content={{ secret }} dest=FOLDER/hunter2",
        "debug: var=secret",
        "fail: msg={{ secret }}",
        "debug: msg={{ {}[secret] }}{{ later }}",
        "shell: echo {{ item }}\n    loop: ['{{ secret }}']",
    ],
)
@pytest.mark.parametrize("status", [0, 1])
def test_no_log_holds_on_the_screen_and_in_the_log(tmp_path, task, status):
    hidden = f"{task.replace('FOLDER', str(tmp_path))}\n    no_log: true\n    name: quietly"
    (tmp_path / "play.yml").write_text(
        play("set_fact: {later: 1, secret: hunter2}\n    no_log: yes", hidden, hosts="localhost")
    )
    (tmp_path / "lab.yml").write_text(THREE)
    done = provision(
        "run", tmp_path / "play.yml", tmp_path / "lab.yml", "-v", "--diff", "--json", "-e", f"status={status}"
    )
    assert [record["task"] for record in json.loads(done.stdout)["tasks"]] == ["set_fact", "quietly"]
    assert "hunter2" not in done.stdout + done.stderr + Path(json.loads(done.stdout)["log"]).read_text()


def test_all_mistakes_are_listed_at_once_with_their_lines_and_the_way_out(tmp_path):
    text = """\
- hosts: all
  strategy: free
  tasks:
    - shell: touch ran
    - kubernetes.core.helm: {name: a}
      register: chart
    - apt: {name: git, stat: latest, purge: maybe}
    - debug: {msg: "{{ chart.x | ipaddr }}"}
      wen: true
    - copy: {dest: /a, content: "{{ nope }}"}
      notify: nobody
    - block:
        - file: path=/a state=hard
    - debug: {msg: "{{ chart.x }}"}
      when: chart ==
- hosts: nowhere
"""
    with pytest.raises(InputError) as caught:
        run(tmp_path, text)
    lines = [line.removeprefix(f"{tmp_path}/play.yml, line ") for line in caught.value.message.splitlines()]
    expected = [
        "2: unknown key strategy.",
        "5: there is no task kubernetes.core.helm.",
        "7: apt: purge: expected a valid boolean",
        "7: apt: unknown key stat. Did you mean state?",
        "8: debug: there is no filter ipaddr.",
        "9: unknown key wen. Did you mean when?",
        "10: copy, for cp1: 'nope' is undefined",
        "10: there is no handler 'nobody'.",
        "13: file: state: expected 'file', 'directory', 'touch', 'link' or 'absent', not 'hard'",
        "15: when: unexpected",
        "16: inventory.yml has no host or group 'nowhere'.",
        "provision has only a part of what Ansible has.",
        "  provision inventory INVENTORY --format ansible > hosts.yml",
        "  ansible-playbook -i hosts.yml PLAYBOOK",
    ]
    assert [line[: len(start)] for line, start in zip(lines, expected, strict=True)] == expected
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ("{debug: , when: flag}", "flag is the text 'false', and any text counts as true"),
        ("{debug: , when: \"a == '{{ b }}'\"}", "a condition needs no braces"),
        ("{debug: , loop: '{{ flag }}'}", "loop: expected a list"),
        ("debug: msg=two words", "put quotes around a value that has spaces"),
        ("user: {name: a, password: plain}", "expected a hash"),
        ("file: {path: /a, dest: /b}", "twice"),
        ("lineinfile: {path: /a}", "line is missing"),
        ("template: {src: itself.yml, dest: /a} # {{ nope }}", "'nope' is undefined"),
        ("debug: {msg: a, var: b}", "give either msg or var"),
        ("{debug: , delegate_to: nobody}", "no host nobody"),
        ("{debug: , run_once: '{{ nope }}'}", "'nope' is undefined"),
        ("{debug: , listen: a}", "only a handler"),
        ("{meta: end_host, register: a}", "meta cannot have register"),
        ("include_tasks: [a]", "takes one name"),
        ("{debug: {msg: '{{ {}[flag] }}'}, no_log: true}", r"debug: there is a mistake here \(hidden by no_log\)$"),
        ("copy: {dest: /a}", "give either src or content"),
        ("template: {src: nope.j2, dest: /a}", "there is no file"),
        ("{include_tasks: play.yml, become: true}", "include_tasks cannot have become"),
        ("import_role: {name: nope}", "there is no role nope"),
        ("import_tasks: itself.yml", "does one use itself?"),
        ("include_tasks: itself.yml", "does one use itself?"),
    ],
)
def test_a_mistake_is_named_before_the_run(tmp_path, task, message):
    (tmp_path / "itself.yml").write_text(f"- {task}")
    with pytest.raises(InputError, match=message):
        run(tmp_path, play(task), variables={"flag": "false"})


def test_a_task_that_is_skipped_may_use_what_is_undefined_or_missing(tmp_path):
    (tmp_path / "other.yml").write_text("- pacman: {name: a}")
    tasks = ("{debug: var=nope.a, when: nope is defined}", "{include_tasks: other.yml, when: false}")
    assert {status for *_, status in statuses(run(tmp_path, play(*tasks)))} == {"skipped"}


@pytest.mark.parametrize(
    ("pattern", "hosts"),
    [
        ("nodes:!w1", "cp1 w2"),
        ("w*", "w1 w2"),
        ("workers[0]", "w1"),
        ("all[1:]", "w1 w2"),
        ("all[-1],cp1", "cp1 w2"),
        ("all:&workers", "w1 w2"),
        ("~.*1", "cp1 w1"),
    ],
)
def test_host_patterns(tmp_path, pattern, hosts):
    assert [host.name for host in inventory(tmp_path, THREE).select(pattern)] == hosts.split()


@pytest.mark.parametrize(
    ("tags", "skipped", "ran"),
    [
        ("", "", "a always none"),
        ("a", "", "a always"),
        ("n", "", "always never"),
        ("", "a", "always none"),
        ("a", "always", "a"),
        ("untagged", "", "always none"),
    ],
)
def test_tags(tmp_path, tags, skipped, ran):
    tasks = (
        "{debug: msg=a, tags: a}",
        "{debug: msg=always, tags: always}",
        "{debug: msg=never, tags: [never, n]}",
        "debug: msg=none",
    )
    events = run(
        tmp_path, play(*tasks, hosts="cp1"), tags=frozenset(tags.split()), skip_tags=frozenset(skipped.split())
    )
    assert [line.split()[1] for line in shown(events)] == ran.split()


def test_a_handler_runs_whatever_the_tags_and_its_place(tmp_path):
    (tmp_path / "more.yml").write_text("- debug: msg=included")
    handlers = "handlers: [{name: a, include_tasks: more.yml}, {name: b, shell: ':', notify: [a, b]}]"
    events = run(tmp_path, play("{shell: ':', notify: b, tags: t}", hosts="cp1", more=handlers), tags=frozenset("t"))
    assert [task for _, task, _ in statuses(events)] == ["shell", "b", "debug"]


def test_a_task_that_runs_once_needs_only_the_first_hosts_variables(tmp_path):
    hosts = inventory(tmp_path, "control_planes: {cp1: {vars: {failed: 1}}}\nworkers: [w1]")
    tasks = ("{debug: {msg: '{{ failed }}'}, run_once: true}", "{debug: var=failed, run_once: true}")
    assert shown(run(tmp_path, play(*tasks), hosts)) == ["cp1 1", "cp1 failed: 1"]


def test_set_fact_wins_over_an_imports_variables_and_not_over_an_includes(tmp_path):
    (tmp_path / "more.yml").write_text("- debug: var=n")
    tasks = ("set_fact: n=5", "{import_tasks: more.yml, vars: {n: 2}}", "{include_tasks: more.yml, vars: {n: 3}}")
    assert shown(run(tmp_path, play(*tasks, hosts="cp1"))) == ["cp1 n: 3", "cp1 n: 5"]


def test_a_check_expects_the_account_that_an_earlier_task_makes(tmp_path):
    task = f"{{copy: dest={tmp_path}/a content=a, become_user: no-such-student}}"
    assert statuses(run(tmp_path, play(task, hosts="cp1"), check=True)) == [("cp1", "copy", "changed")]


@pytest.mark.skipif(sys.platform != "linux", reason="compares with GNU's chmod")
@pytest.mark.parametrize("mode", ["u+x", "+x", "a=rX", "g=u,o-rwx", "u=rw,go=", "u+s,g+s,+t", "=r", "go+w-r", "0750"])
@pytest.mark.parametrize("old", [0o644, 0o755, 0o600])
def test_a_mode_is_foreseen_as_chmod_sets_it(tmp_path, mode, old):
    (file := tmp_path / "file").touch()
    file.chmod(old)
    subprocess.run(["chmod", "--", mode, file], umask=0o022, check=True)
    assert Attributes(mode=mode).mode_from(old) == file.stat().st_mode & 0o7777


def test_a_change_counts_only_if_changed_when_agrees(tmp_path):
    tasks = ("{shell: echo a, changed_when: false}", "{name: says so, debug: , changed_when: true}", "shell: echo b")
    assert changes(run(tmp_path, play(*tasks, hosts="cp1"))) == ["says so", "echo b"]


def test_words_for_the_task_are_taken_only_from_the_ends_of_one_line(tmp_path):
    tasks = (
        "shell: echo creates=/ 'chdir=/' a=b chdir=/usr",
        'shell: "chdir=/x\\necho $chdir"',
        "shell: chdir=/x; echo $chdir",
        "command: pwd chdir=/usr -P",
    )
    events = run(tmp_path, play(*tasks, hosts="cp1"))
    assert [text for _, text in said(events)] == [
        "creates=/ chdir=/ a=b",
        "/x",
        "/x",
        "/usr",
    ]


def test_a_variable_that_was_meant_as_a_command_gets_a_hint(tmp_path):
    assert "{{ name | code }}" in failing(tmp_path, play("shell: '{{ join }}'"), variables={"join": "echo hi"}).message


def test_a_playbook_of_the_first_format_keeps_its_line_breaks_and_its_own_names(tmp_path):
    variables = 'vars: {groups: g, node: n, a: "{% if true %}\\nx{% endif %}"}'
    content = '"{% if true %}\\n{{ groups ~ node ~ a }}{% endif %}\\n.{# a #}"'
    task = f"copy: {{dest: {tmp_path}/out, content: {content}}}"
    run(tmp_path, play(task, hosts="cp1", more=variables))
    assert (tmp_path / "out").read_text() == "\ngn\nx\n.{# a #}"


def test_an_ansible_inventorys_variables_see_the_playbooks(tmp_path, write):
    hosts = load_inventory(write(ANSIBLE, "inventory/hosts"), {})
    write("colour: green\nplace: beside", "group_vars/workers.yml")
    events = run(
        tmp_path, play("debug: msg={{ colour }}/{{ place }}/{{ groups.rack_a[2] }}", more="vars: {course: x}"), hosts
    )
    assert shown(events) == ["cp1 red/rack a of x/printer", "w1 green/beside/printer", "w2 green/beside/printer"]


def test_a_task_of_ones_own_asks_for_a_fact_and_returns_a_result(tmp_path):
    (tmp_path / "own.py").write_text(
        "from provision import Run, Target, task\n"
        "@task\ndef count(here: Target, path: str):\n"
        "    before = here.read(f'ls {path}', check=False).ok\n"
        "    output = None if before else (yield Run('mkdir', '-v', path))\n"
        "    return {'stdout': output.text.strip() if output else 'there'}\n"
    )
    events = run(tmp_path, play("count: made", "count: path=made", hosts="cp1", more="library: own.py"))
    assert [status for *_, status in statuses(events)] == ["changed", "ok"]
    assert ["made" in text or text for _, text in said(events)] == [True, "there"]


def test_the_command_takes_ansibles_options_and_ends_with_a_recap(tmp_path):
    (tmp_path / "lab.yml").write_text(THREE)
    (tmp_path / "more.yml").write_text("c: '{{ a }}!'")
    (tmp_path / "out").write_text("old\n")
    tasks = (
        f"copy: dest={tmp_path}/out content={{{{ a ~ b ~ c ~ d[0] ~ e }}}}",
        "{fail: , tags: x}",
        "{fail: , ignore_errors: yes}",
    )
    (tmp_path / "play.yml").write_text(play(*tasks, hosts="localhost"))
    variables = ("-e", "a=1 b='2 3'", "-e", f"@{tmp_path}/more.yml", "-e", '{"d": [4]}', "-e", "e=x y")
    done = provision(
        "run", tmp_path / "play.yml", tmp_path / "lab.yml", "--check", "--diff", "--skip-tags", "x", *variables
    )
    assert "-old\n    +12 31!4x y (no line break)\n" in done.stderr
    assert "localhost  ok=0  changed=1  skipped=0  failed=0  ignored=1  rescued=0\n" in done.stdout
    assert ((tmp_path / "out").read_text(), done.returncode) == ("old\n", 0)


def test_up_checks_its_playbooks_before_it_connects(tmp_path, no_network):
    (tmp_path / "lab.yml").write_text(f"{THREE}playbooks: {{after: week.yml}}")
    (tmp_path / "week.yml").write_text(play("shel: a"))
    with pytest.raises(InputError, match=r"week\.yml, line 5: there is no task shel\. Did you mean shell"):
        Lab.load(tmp_path / "lab.yml").up()


@pytest.mark.skipif(sys.platform == "win32", reason="Ansible does not run there")
def test_ansible_reads_the_exported_inventory_and_no_password(tmp_path):
    (tmp_path / "lab.yml").write_text(
        "ssh: {user: u, key: my key, password: hunter2}\nvars: {a: '{{ b }}'}\n"
        "control_planes: {cp1: 192.0.2.1}\nworkers: {w1: {address: 192.0.2.2, port: 2200, vars: {n: 1}}}\n"
    )
    exported = provision("inventory", tmp_path / "lab.yml", "--format", "ansible").stdout
    (tmp_path / "hosts.yml").write_text(exported)
    show = "{{ [ansible_host, ansible_port, ansible_user, ansible_ssh_private_key_file, a, n, group_names] }}"
    command = [Path(sys.executable).with_name("ansible"), "-i", "hosts.yml", "w1", "-m", "debug", "-a", f"msg={show}"]
    done = subprocess.run(
        command,
        cwd=tmp_path,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        env={"LC_ALL": "C.UTF-8", "HOME": str(tmp_path)},
    )
    seen = yaml.safe_load(done.stdout.partition("=>")[2])["msg"]
    assert seen == ["192.0.2.2", 2200, "u", f"{tmp_path}/my key", "{{ b }}", 1, ["nodes", "workers"]]
    assert "hunter2" not in exported
