"""How many faults `doctor` names and repairs, of those that one random wrong value makes."""
# ruff: noqa: T201

import json
import os
import random
import time
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import pytest
from mutations import draw, read_all, write
from running import eventually, proven, sandbox

from provision import Lab, ProvisionError

pytestmark = [pytest.mark.long, pytest.mark.mutations]

INVENTORY = "cluster: {name: test-unseen, cni: bridge}\ncontrol_planes: [cp1]\nworkers: [w1]\n"
WANTED = int(os.environ.get("PROVISION_TEST_MUTATIONS", "100"))
SEED = int(os.environ.get("PROVISION_TEST_SEED") or random.randrange(10**6))


class Outcome(NamedTuple):
    named: bool
    repaired: bool
    worse: bool


def works(lab, seconds):
    return proven(lab.json("verify", "--timeout", str(seconds), expect=None))


def first_finding(lab, report):
    """Runs `doctor --fix`. The report keeps the diagnosis as it stood before any repair."""
    latest = report.with_name("latest.json")

    def agree(_):
        if latest.exists() and not report.exists():
            latest.rename(report)
        return True

    latest.unlink(missing_ok=True)
    with suppress(ProvisionError):
        for note in Lab.load(lab.inventory, ask=agree).doctor(fix=True, report=latest, timeout=120).notes:
            print(f"  {note}")
    agree("")
    return next(iter(json.loads(report.read_bytes())["findings"]), None) if report.exists() else None


def judged(lab, mutation, right, report):
    """None if it breaks nothing."""
    if works(lab, 15) and works(lab, 15):  # At first, the API may still have had the old pods as ready.
        return None
    broken, started = read_all(lab), time.monotonic()
    first = first_finding(lab, report)
    print(f"  {report.name}, {time.monotonic() - started:.0f} s: {first and (first['code'], first['summary'])}")
    is_repaired, now = works(lab, 10), read_all(lab)
    is_untouched = now.get(mutation.place) == broken.get(mutation.place)
    strays = [place for place, text in now.items() if place != mutation.place and text != right[place]]
    if is_repaired and is_untouched and not strays:
        return None  # It works with that value: the proof had only met a restart.
    is_named = bool(first) and first["code"] != "unknown-cause" and mutation.is_named_in(first["summary"])
    is_no_worse = is_repaired or (is_untouched and now.keys() >= broken.keys())  # Objects vanish with the API server.
    outcome = Outcome(is_named, is_repaired, worse=bool(strays) or not is_no_worse)
    print(f"  {outcome}", *strays)
    return outcome


def put_right(lab, mutation, right):
    """Whether the cluster then works."""
    eventually(partial(write, lab, mutation.host, mutation.place, right[mutation.place]), 180)
    return works(lab, 60)


def test_one_wrong_value_is_named_and_repaired(tmp_path):
    draws, outcomes = random.Random(SEED), []
    print(f"seed {SEED}, reports in {tmp_path}")
    with sandbox(tmp_path, INVENTORY) as lab:
        assert proven(lab.json("up"))
        while len(outcomes) < WANTED:
            right = read_all(lab)
            mutation = draw(right, draws)
            print(time.strftime("%T"), mutation, flush=True)
            if not write(lab, mutation.host, mutation.place, mutation.text):
                continue
            if outcome := judged(lab, mutation, right, tmp_path / f"{time.strftime('%H%M%S')}.json"):
                outcomes.append(outcome)
            if (outcome and outcome.worse) or not ((outcome and outcome.repaired) or put_right(lab, mutation, right)):
                assert proven(lab.json("up", "--rebuild", "--yes", "--no-save"))
    named, repaired, worse = map(sum, zip(*outcomes, strict=True))
    print(f"seed {SEED}: of {WANTED}, {named} named, {repaired} repaired, {worse} made worse")
    assert (named >= 0.8 * WANTED, repaired >= 0.6 * WANTED, worse) == (True, True, 0)
