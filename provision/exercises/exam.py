"""Draw an exam, and score it, by the curriculum's weights."""

import random
from collections.abc import Mapping, Sequence

from provision.exercises.format import Exercise
from provision.model.practice import DOMAIN_WEIGHTS, Domain


def draw(exercises: Sequence[Exercise], count: int, seed: int) -> list[Exercise]:
    """Up to so many that do not disturb each other. Each comes from the domain that is furthest behind its share."""
    chance, drawn = random.Random(seed), list[Exercise]()
    left = [one for one in exercises if not (one.about.alone or one.about.needs_rollback)]
    chance.shuffle(left)

    def priority(exercise: Exercise) -> tuple[bool, float]:
        taken = sum(one.about.domain == exercise.about.domain for one in drawn)
        return not taken, DOMAIN_WEIGHTS[exercise.about.domain] / (2 * taken + 1)

    while left and len(drawn) < count:
        drawn.append(chosen := max(left, key=priority))
        left = [one for one in left if one is not chosen and not _claims(one) & _claims(chosen)]
    chance.shuffle(drawn)
    return drawn


def _claims(exercise: Exercise) -> set[str]:
    return set(filter(None, (exercise.about.namespace, *exercise.about.keep)))


def by_domain(scores: Sequence[tuple[Domain, int]]) -> dict[Domain, int]:
    of_each = {domain: [score for its, score in scores if its == domain] for domain in DOMAIN_WEIGHTS}
    return {domain: sum(own) // len(own) for domain, own in of_each.items() if own}


def overall(domains: Mapping[Domain, int]) -> int:
    return sum(DOMAIN_WEIGHTS[one] * score for one, score in domains.items()) // sum(
        map(DOMAIN_WEIGHTS.__getitem__, domains)
    )
