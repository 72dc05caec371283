"""The engine by itself: no cluster, and changes that run in a folder of this computer."""

import subprocess
from contextlib import nullcontext
from dataclasses import astuple
from types import SimpleNamespace

import pytest
from recorded import inventory

from provision import Change, Changed, InputError, Lab, Output, TaskError, TaskFinished, TaskOutput, task
from provision.engine.apply import Applier
from provision.engine.playbook import PlaybookReader
from provision.engine.reporter import Reporter
from provision.engine.runner import Runner
from provision.engine.scope import RunOptions, RunVariables
from provision.lab.loading import load_inventory
from provision.remote.log import RunLog
from provision.tasks import TASKS

ANSIBLE = """\
[masters]
cp1 colour=red
[workers]
w1
w2
[rack_a]
cp1
w2
printer
[rack_a:vars]
place="rack a of {{ course }}"
secret="{{ lookup('pipe', 'date') }}"
[all:vars]
course=k8s
colour=blue
"""


class FolderShell:
    def __init__(self, name, folder):
        self.name, self.folder = name, folder

    def run(self, script, stdin="", *_, **__):
        done = subprocess.run(["sh", "-ec", script], input=stdin.encode(), capture_output=True, cwd=self.folder)
        return Output(self.name, done.returncode, done.stdout, done.stderr)

    change = run


@task
def say(words: str, node: str = ""):
    yield Change("true", "say it")
    return {"stdout": f"{words} {node}"}


def run(folder, playbook, hosts=None, **options):
    """The events of a run. An error that ends it has them as `events`."""
    hosts = hosts or inventory(folder, "control_planes: [cp1]\nworkers: [w1]\n")
    (folder / "play.yml").write_text(playbook)
    variables, events = RunVariables(hosts, RunOptions(**options)), []
    plays = PlaybookReader(variables, {**TASKS, "say": say}).read(folder / "play.yml")
    fleet = {host.name: FolderShell(host.name, folder) for host in hosts.hosts}
    facts, guard = SimpleNamespace(outdate=lambda *_: None), SimpleNamespace(over_change=nullcontext)
    applier = Applier(fleet, facts, Reporter(events.append, RunLog(folder / "log")), guard)
    try:
        Runner(applier, variables, {"node": str.upper}).run(plays)
    except TaskError as error:
        error.events = events
        raise
    return events


def said(events):
    finished = [event for event in events if isinstance(event, TaskFinished)]
    return [(event.record.host, event.values["stdout"]) for event in finished if event.values.get("stdout")]


def statuses(events):
    return [astuple(event.record) for event in events if isinstance(event, TaskFinished)]


def changes(events):
    return [event.change.summary for event in events if isinstance(event, Changed)]


def shown(events):
    return sorted(f"{event.host} {event.text}" for event in events if isinstance(event, TaskOutput))


def test_each_task_gives_a_result_on_each_host(tmp_path):
    (tmp_path / "w1").touch()
    task = "{shell: {cmd: 'echo {{ inventory_hostname }}', creates: '{{ inventory_hostname }}'}, name: greet}"
    events = run(tmp_path, f"- {{hosts: all, tasks: [{task}]}}")
    assert statuses(events) == [("cp1", "greet", "changed"), ("w1", "greet", "ok")]
    assert said(events) == [("cp1", "cp1")]


def test_a_task_is_rendered_when_it_runs_and_gets_what_the_caller_provides(tmp_path):
    late = "{set_fact: {word: late}, when: inventory_hostname == 'w1'}"
    events = run(tmp_path, f"- {{hosts: all, vars: {{word: early}}, tasks: [{late}, say: '{{{{ word }}}}']}}")
    assert said(events) == [("cp1", "early CP1"), ("w1", "late W1")]


def test_a_failure_ends_the_run_and_leaves_what_was_done_known(tmp_path):
    with pytest.raises(TaskError, match="failed with status 3") as caught:
        run(tmp_path, "- {hosts: cp1, tasks: [shell: touch a, shell: exit 3, shell: touch b]}")
    assert (changes(caught.value.events), (tmp_path / "b").exists()) == (["touch a"], False)


def test_a_play_gets_the_groups_and_variables_of_an_ansible_inventory(tmp_path, write):
    play = "- {hosts: rack_a, tasks: [say: '{{ colour }} {{ place }}']}"
    events = run(tmp_path, play, load_inventory(write(ANSIBLE), {}))
    assert said(events) == [("cp1", "red rack a of k8s CP1"), ("w2", "blue rack a of k8s W2")]


def test_a_group_holds_no_host_without_a_role(write):
    lab = Lab.load(write(ANSIBLE))
    assert [host.name for host in lab.hosts("rack_a,masters")] == ["cp1", "w2"]
    assert {"masters", "rack_a"} <= set(lab.hosts("cp1")[0].groups)


def test_our_own_variables_win_and_one_that_cannot_be_read_stops_only_its_users(tmp_path, write):
    hosts = load_inventory(write("machines: hosts\nvars: {colour: green}\n", "own.yml", hosts=ANSIBLE), {})
    assert said(run(tmp_path, "- {hosts: cp1, tasks: [say: '{{ colour }}']}", hosts)) == [("cp1", "green CP1")]
    with pytest.raises(InputError, match="say, for cp1: it needs Ansible's pipe lookup"):
        run(tmp_path, "- {hosts: cp1, tasks: [say: '{{ secret }}']}", hosts)
