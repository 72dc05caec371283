import re
from ipaddress import IPv4Network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from provision import InputError
from provision.decide.ranges import Claim, choose_ranges


def networks(shortest, longest):
    """Crowded around the defaults, where collisions happen."""
    starts = st.sampled_from(["10.244", "10.245", "10.96", "10.97", "10.0", "172.16", "192.168", "100.64"])
    return st.builds(
        lambda start, third, prefix: IPv4Network((f"{start}.{third}.0", prefix), strict=False),
        starts,
        st.integers(0, 255),
        st.integers(shortest, longest),
    )


claims = st.lists(st.builds(Claim, networks(8, 32), st.just("something"), is_local=st.booleans()), max_size=12)


@given(claims, st.integers(1, 200))
def test_chosen_ranges_overlap_nothing_and_are_kept(taken, nodes):
    chosen = choose_ranges(taken, nodes)
    assert not chosen.pods.overlaps(chosen.services)
    assert not any(claim.network.overlaps(ours) for claim in taken for ours in (chosen.pods, chosen.services))
    assert chosen.pods.num_addresses >= 256 * nodes
    default_was_taken = any(claim.network.overlaps(IPv4Network("10.244.0.0/16")) for claim in taken)
    assert ("since 10.244.0.0/16 overlaps" in chosen.notes[0].text) >= default_was_taken
    again = choose_ranges([], nodes, current=(chosen.pods, chosen.services), live=True)
    assert (again.pods, again.services) == (chosen.pods, chosen.services)


@given(claims, networks(12, 22))
def test_an_explicit_range_is_used_or_refused_with_a_free_one(taken, wanted):
    if any(claim.network.overlaps(wanted) for claim in taken):
        with pytest.raises(InputError) as caught:
            choose_ranges(taken, 3, explicit=(wanted, None))
        wanted = IPv4Network(re.search(r"(\S+) is free", caught.value.message)[1])
    chosen = choose_ranges(taken, 3, explicit=(wanted, None))
    assert chosen.pods == wanted
    assert not chosen.services.overlaps(wanted)


def test_the_two_ranges_may_not_overlap_each_other():
    with pytest.raises(InputError, match="overlaps the cluster's service_cidr"):
        choose_ranges([], 1, explicit=(IPv4Network("10.96.0.0/16"), IPv4Network("10.96.0.0/12")))


def test_a_pod_range_needs_room_for_every_node():
    with pytest.raises(InputError, match="too small for 3 nodes"):
        choose_ranges([], 3, explicit=(IPv4Network("10.244.0.0/23"), None))
