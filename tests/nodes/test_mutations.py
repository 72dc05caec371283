"""How many faults `doctor` names and repairs, of those that one random wrong value makes."""
# ruff: noqa: T201

import os
import random
from contextlib import suppress
from functools import partial

import pytest
from loop import diagnosed_then_repaired
from mutations import FILES, OBJECTS, draw, read, write
from running import eventually, proven, sandbox

from provision import ProvisionError

pytestmark = [pytest.mark.long, pytest.mark.mutations]

INVENTORY = "cluster: {name: test-unseen, cni: bridge}\ncontrol_planes: [cp1]\nworkers: [w1]\n"
WANTED = int(os.environ.get("PROVISION_TEST_MUTATIONS", "100"))
SEED = int(os.environ.get("PROVISION_TEST_SEED") or random.randrange(10**6))


def works(lab, seconds):
    return proven(lab.json("verify", "--timeout", str(seconds), expect=None))


def files(lab):
    return {place: read(lab, host, place) for host, place in FILES}


def everything(lab):
    return files(lab) | {name: read(lab, "cp1", name) for name in OBJECTS}


def judged(lab, mutation):
    """Whether it is named, repaired, and made worse. None if it breaks nothing."""
    if works(lab, 30) and works(lab, 30):  # A static pod may still have been the old one at first.
        return None
    before, first, is_repaired = files(lab), None, False
    with suppress(ProvisionError):
        first, result = diagnosed_then_repaired(lab)
        is_repaired = bool(result.repaired) and not [f for f in result.findings if f.severity == "error"]
    told = " ".join([first["summary"], *first["evidence"]]) if first and first["code"] != "unknown-cause" else ""
    is_named = mutation.place in told and mutation.is_named_in(told)
    print(f"  {first and first['code']}: {first and first['summary']}")
    return is_named, is_repaired, not is_repaired and files(lab) != before


def test_one_wrong_value_is_named_and_repaired(tmp_path):
    draws, outcomes = random.Random(SEED), []
    print(f"seed {SEED}")
    with sandbox(tmp_path, INVENTORY) as lab:
        assert proven(lab.json("up"))
        right = everything(lab)
        while len(outcomes) < WANTED:
            mutation = draw(lab, draws)
            print(mutation, flush=True)
            if not write(lab, mutation.host, mutation.place, mutation.text):
                continue
            if outcome := judged(lab, mutation):
                outcomes.append(outcome)
                print("  named {}, repaired {}, made worse {}".format(*outcome), flush=True)
            eventually(partial(write, lab, mutation.host, mutation.place, right[mutation.place]), 180)
            if not works(lab, 120):
                assert proven(lab.json("up", "--rebuild", "--yes", "--no-save"))
                right = everything(lab)
    named, repaired, worse = map(sum, zip(*outcomes, strict=True))
    print(f"seed {SEED}: of {WANTED}, {named} named, {repaired} repaired, {worse} made worse")
    assert (named >= 0.8 * WANTED, repaired >= 0.6 * WANTED, worse) == (True, True, 0)
