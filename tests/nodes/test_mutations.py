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
    """Whether it is named, repaired, and left changed without a cure. None if it breaks nothing."""
    planted = read(lab, mutation.host, mutation.place)
    if works(lab, 30) and works(lab, 30):  # A static pod may still have been the old one at first.
        return None
    first = None
    with suppress(ProvisionError):
        first, _ = diagnosed_then_repaired(lab)
    print(f"  {first and first['code']}: {first and first['summary']}")
    is_repaired, is_untouched = works(lab, 30), read(lab, mutation.host, mutation.place) == planted
    if is_repaired and is_untouched:
        return None  # It works with that value: the proof had only met a restart.
    is_named = bool(first) and first["code"] != "unknown-cause" and mutation.is_named_in(first["summary"])
    return is_named, is_repaired, not (is_repaired or is_untouched)


def put_right(lab, mutation, right):
    """Whether the cluster then works, and which other places have changed."""
    eventually(partial(write, lab, mutation.host, mutation.place, right[mutation.place]), 180)
    is_back = works(lab, 120)
    now = everything(lab) if is_back else files(lab)
    return is_back, [place for place, text in now.items() if place != mutation.place and text != right[place]]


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
            outcome = judged(lab, mutation)
            is_back, strays = put_right(lab, mutation, right)
            if outcome:
                outcomes.append((*outcome[:2], outcome[2] or bool(strays)))
                print("  named {}, repaired {}, made worse {}".format(*outcomes[-1]), *strays, flush=True)
            if strays or not is_back:
                assert proven(lab.json("up", "--rebuild", "--yes", "--no-save"))
                right = everything(lab)
    named, repaired, worse = map(sum, zip(*outcomes, strict=True))
    print(f"seed {SEED}: of {WANTED}, {named} named, {repaired} repaired, {worse} made worse")
    assert (named >= 0.8 * WANTED, repaired >= 0.6 * WANTED, worse) == (True, True, 0)
