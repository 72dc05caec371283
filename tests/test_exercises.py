"""Exercises without a cluster: the format, the catalogue, scores, exams, and a class's results."""

import csv
import json
import subprocess
from collections import Counter
from datetime import UTC, datetime

import jsonschema
import pytest
import yaml
from recorded import HOSTS, ROOT
from running import provision, provision_json

from provision import InputError, Lab
from provision.exercises import exam
from provision.exercises.checks import score_of
from provision.exercises.format import Catalogue, Exercise, exercise_schema, write_starter
from provision.exercises.progress import ExamResult, ExerciseResult, ProgressFile, Results, Sitting
from provision.exercises.results import read_results, write_results
from provision.lab.exercises.scene import Scene
from provision.model.practice import DOMAIN_WEIGHTS, GradedCheck

OURS, COMPLAINTS = Catalogue(None).read_all()
LAB = {
    "control_plane": "cp1",
    "control_plane_node": "cp1",
    "control_plane_ip": "192.0.2.10",
    "worker": "w1",
    "worker_node": "w1",
    "worker_ip": "192.0.2.11",
    "image": "busybox:1",
    "kubernetes": "1.33.4",
    "next_kubernetes": "1.34",
    "in_containers": True,
}
NOW = datetime.now(UTC)


@pytest.fixture
def lab(write):
    return write(HOSTS, "inventory.yml")


def scene(lab, exercise, seed=0):
    sitting = Sitting(kind="exercise", ids=(exercise.id,), seed=seed, lab=LAB, way_back=("save", "s"))
    return Scene(Lab.load(lab)._access, exercise, sitting)


def result(score, **more):
    return ExerciseResult(
        **{"domain": "storage", "hints": 0, "was_told": False, "seconds": 5, "time": NOW} | more, score=score
    )


def test_the_catalogue_has_the_curriculums_proportions():
    assert len(OURS) >= 30 and COMPLAINTS == []
    for domain, number in Counter(one.about.domain for one in OURS).items():
        assert abs(100 * number / len(OURS) - DOMAIN_WEIGHTS[domain]) < 3
    assert sum(bool(one.playbooks("also-right") and one.playbooks("near-miss")) for one in OURS) >= 10
    assert all(one.about.vary for one in OURS if one.about.domain == "troubleshooting")


@pytest.mark.parametrize("exercise", OURS, ids=lambda one: one.id)
def test_each_of_ours_is_sound_and_fits_the_schema(lab, exercise, no_network):
    jsonschema.validate(yaml.safe_load((exercise.folder / "exercise.yml").read_text()), exercise_schema())
    (played := scene(lab, exercise, seed=1)).look_for_mistakes()
    assert len(played.hints) >= 2 and "{{" not in played.with_task.task + played.solution_in_words()
    assert (
        subprocess.run(
            ["sh", "-n"], input=played.solution_in_words().partition("# On ")[2].partition("\n")[2], text=True
        ).returncode
        == 0
    )


def test_seeds_in_a_row_reach_every_fault_and_no_task_shows_it(lab):
    for exercise in (one for one in OURS if "fault" in one.about.vary):
        faults = exercise.about.vary["fault"]
        assert [exercise.picked(seed)["fault"] for seed in range(len(faults))] == faults
        assert len({scene(lab, exercise, seed).with_task.task for seed in range(len(faults))}) == 1


def test_a_course_adds_its_own_and_a_broken_one_hides_no_other(lab):
    assert provision_json("exercise", "new", lab, "Week_1")["folder"] == str(lab.parent / "exercises/Week_1")
    scene(lab, Exercise.read(lab.parent / "exercises/Week_1")).look_for_mistakes()
    assert "exists already" in provision_json("exercise", "new", lab, "Week_1", expect=2)["error"]["message"]
    assert "cannot name an exercise" in provision_json("exercise", "new", lab, "../up", expect=2)["error"]["message"]
    (write_starter(lab.parent, "later") / "exercise.yml").write_text("version: 2\nnew_key: 1\n")
    listed = provision_json("exercise", "list", cwd=lab.parent)
    assert {one["id"] for one in listed["exercises"]} == {"Week_1", *(one.id for one in OURS)}
    assert ["line 1: exercise format 2 needs a newer provision" in note for note in listed["notes"]] == [True]


def test_the_list_needs_no_lab(tmp_path):
    assert "node-not-ready" in provision("exercise", "list", cwd=tmp_path).stdout


@pytest.mark.parametrize(
    ("file", "old", "new", "problem"),
    [
        ("exercise.yml", "domain: workloads", "domain: workload", "line 3: domain: expected 'troubleshooting'"),
        ("exercise.yml", "hints:", "hint:", "unknown key hint. Did you mean hints?"),
        ("exercise.yml", "minutes: 3", "keep: [/etc]", "is not the whole path of a file"),
        ("exercise.yml", "minutes: 3", "keep: [/opt/../etc]", "is not the whole path of a file"),
        ("exercise.yml", "  replicas:", "  stash:", "provision sets stash itself"),
        ("task.md", "{{ replicas }}", "{{ replica }}", "task.md: 'replica' is undefined"),
        ("check.yml", "expect:", "expects:", "unknown key expects"),
        ("check.yml", "- name: The Deployment has that many ready pods\n      check", "- check", "a name of its own"),
        ("solution.yml", "shell:", "shel:", "Did you mean shell?"),
    ],
)
def test_an_authors_mistake_is_named_before_anything_runs(lab, file, old, new, problem):
    folder = write_starter(lab.parent, "mine")
    (folder / file).write_text((folder / file).read_text().replace(old, new))
    with pytest.raises(InputError) as raised:
        scene(lab, Exercise.read(folder)).look_for_mistakes()
    assert problem in raised.value.message


@pytest.mark.parametrize(
    ("checks", "score"),
    [
        ("2 passed, 1 wrong", 66),
        ("2 passed, 0 passed", 100),
        ("2 passed, 0 wrong", 0),
        ("2 passed, 1 unchecked", None),
        ("2 unchecked, 0 wrong", 0),
    ],
)
def test_a_broken_rule_loses_all_and_what_was_not_checked_gives_no_score(checks, score):
    assert score_of([GradedCheck("", int(one[0]), one[2:], "", "") for one in checks.split(", ")]) == score


def test_an_exam_follows_the_weights_and_its_tasks_keep_out_of_each_others_way():
    draws = [exam.draw(OURS, 12, seed) for seed in range(30)]
    for drawn in draws:
        assert [sum(one.about.domain == domain for one in drawn) for domain in DOMAIN_WEIGHTS] == [4, 3, 2, 2, 1]
        assert not any(one.about.alone for one in drawn)
    assert exam.draw(OURS, 12, 3) == draws[3] != draws[4]
    assert {one.about.domain for one in exam.draw(OURS, 5, 1)} == set(DOMAIN_WEIGHTS)
    twins = [Exercise(ROOT / name, draws[0][0].about.model_copy(update={"namespace": "same"})) for name in "ab"]
    assert len(exam.draw(twins, 2, 1)) == 1
    assert exam.overall(exam.by_domain([("troubleshooting", 100), ("troubleshooting", 0), ("storage", 100)])) == 62


def test_the_best_result_stays_and_a_newer_file_is_not_overwritten(tmp_path):
    progress = ProgressFile(tmp_path / "exercises.json")
    for one in (result(100, was_told=True), result(100, hints=2), result(50), result(100, was_told=True)):
        progress.add_result("a", one)
    assert progress.results.exercises == {"a": result(100, hints=2)}
    progress.path.write_text('{"version": 2}')
    with pytest.raises(InputError, match="newer provision"):
        progress.sit(None)
    assert (progress.keeps_a_secret, progress.path.read_text()) == (False, '{"version": 2}')


def test_an_answer_that_was_told_stays_told_when_the_exercise_starts_again(tmp_path):
    progress = ProgressFile(tmp_path / "exercises.json")
    progress.sit(Sitting(kind="exercise", ids=("a",), seed=0, lab=LAB, way_back=("save", "s"), told=("a",)))
    progress.sit(None)
    progress.add_result("a", result(100))
    assert progress.results.exercises["a"].was_told


def test_results_from_two_labs_add_up_and_those_of_another_student_stay(tmp_path):
    file, sat = tmp_path / "me.json", ExamResult(score=1, domains={}, minutes=9, minutes_used=9, time=NOW)
    write_results(file, "seat 1", Results(exercises={"a": result(100), "b": result(0)}, exams=(sat,)))
    write_results(file, "seat 1", Results(exercises={"a": result(0), "b": result(50)}, exams=(sat,)))
    with pytest.raises(InputError, match="holds the results of seat 1"):
        write_results(file, "seat 2", Results())
    assert read_results(file).exercises == {"a": result(100), "b": result(50)} and read_results(file).exams == (sat,)
    file.write_text(file.read_text().replace("seat 1", "\\ud800"))
    with pytest.raises(InputError, match="is damaged"):
        read_results(file)


@pytest.mark.parametrize(("name", "problem"), [("undo", "would never run"), ("exercise", "lacks exercise.yml")])
def test_a_file_that_ends_in_yaml_is_not_passed_over(lab, name, problem):
    folder = write_starter(lab.parent, "mine")
    (folder / f"{name}.yml").rename(folder / f"{name}.yaml")
    with pytest.raises(InputError, match=problem):
        Catalogue(lab.parent).find("mine")


def test_a_class_becomes_one_table_that_a_spreadsheet_cannot_run(tmp_path):
    sat = ExamResult(score=70, domains={"storage": 70}, minutes=90, minutes_used=95, time=NOW)
    names = ["=1+1", "Zoë, seat 2", "seat;@SUM(A1)", "\t-2+3"]
    for number, name in enumerate(names):
        write_results(
            tmp_path / f"{number}.json", name, Results(exercises={"=a": result(100)}, exams=(sat,) * (number % 2))
        )
    (tmp_path / "1.json").write_bytes(
        (tmp_path / "1.json").read_text("utf-8").encode("utf-16")
    )  # By way of PowerShell.
    (tmp_path / "damaged.json").write_text("{")
    done = provision("exercise", "table", *sorted(tmp_path.glob("*.json")), "--csv", tmp_path / "class.csv")
    assert (done.returncode, "damaged.json is damaged" in done.stderr, len(done.stdout.splitlines())) == (2, True, 5)
    with (tmp_path / "class.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["student"] for row in rows] == ["'-2+3", "'=1+1", "seat;'@SUM(A1)", "Zoë, seat 2"]
    assert [rows[-1][key] for key in ("solved", "exam", "minutes over", "storage", "exercise =a")] == [
        "1",
        "70",
        "5",
        "70",
        "100",
    ]


def test_no_other_file_is_overwritten(lab, tmp_path):
    assert provision("exercise", "results", lab, tmp_path / "me.json", "--name", "seat 1").returncode == 0
    assert json.loads((tmp_path / "me.json").read_text())["version"] == 1
    assert provision("exercise", "results", lab, lab, "--name", "seat 1").returncode == 2
    assert provision("exercise", "table", tmp_path / "me.json", "--csv", lab).returncode == 2
    assert lab.read_text() == HOSTS


@pytest.mark.parametrize("command", ["check", "hint", "solution"])
def test_with_none_running_a_command_says_how_to_start_one(lab, command):
    assert "provision exercise start" in provision_json("exercise", command, lab, expect=2)["error"]["message"]
