import pytest
from hypothesis import given
from hypothesis import strategies as st

from provision.model.documents import carried, differences

flags = st.dictionaries(st.sampled_from("abcde"), st.integers(1, 3))


def command(values):
    return {"command": ["program", "--own=1", *(f"--{name}={value}" for name, value in values.items())]}


@given(flags, flags, flags, st.booleans())
def test_only_what_was_edited_is_carried_over(old, new, live, insist):
    wanted = dict(live)
    for name in old | new:
        if old.get(name) != new.get(name) and (insist or live.get(name) in (old.get(name), None)):
            wanted[name] = new.get(name)
    result = carried(command(old), command(new), command(live), insist=insist)["command"]
    assert result[0] == "program"
    assert sorted(result) == sorted(command({name: value for name, value in wanted.items() if value})["command"])


@pytest.mark.parametrize(
    ("ours", "live"), [({"a": "2m"}, {"a": "2m0s"}), ({"a": "90m"}, {"a": "1h30m"}), ({"a": False}, {})]
)
def test_kubeadms_spelling_of_a_value_is_no_difference(ours, live):
    assert carried({}, ours, live, insist=True) is live


@pytest.mark.parametrize("value", [False, 0, ""])
def test_a_new_value_that_is_false_or_empty_is_set(value):
    assert carried({}, {"failSwapOn": value}, {}, insist=False) == {"failSwapOn": value}


def test_a_mapping_that_is_taken_back_goes_whole_and_not_empty():
    old = {"evictionHard": {"memory.available": "1Gi"}}
    assert carried(old, {}, old | {"maxPods": 5}, insist=False) == {"maxPods": 5}


def test_named_items_and_repeated_flags_are_kept_apart():
    theirs, first, second = ({"name": name, "value": value} for name, value in (("v", "1"), ("a", "x"), ("a", "y")))
    edited = carried({}, {"args": [first, second]}, {"args": [theirs]}, insist=True)
    assert edited == {"args": [theirs, first, second]}
    assert list(differences({"args": [theirs]}, edited)) == [("args", "a")]
