"""`multipleOf` against exact arithmetic."""

import json
import random
from decimal import Decimal
from fractions import Fraction

import pytest

import handrail as hr
from tests.oracles import walk, walk_within_budget
from tests.validator import first_error


@pytest.mark.parametrize("step", ["7", "99991", "0.25", "1.5", "123456.789", "0.00007", "1200"])
@pytest.mark.parametrize("bounds", [{}, {"minimum": 10**6}, {"minimum": -(10**7), "exclusiveMaximum": 10**6}])
def test_just_the_multiples_match_and_each_walk_ends_on_one(step, bounds):
    schema = {"type": "number", "multipleOf": json.loads(step), **bounds}
    constraint, rng = hr.json_schema(schema), random.Random(step)
    for _ in range(20):
        near = Decimal(step) * rng.randrange(-(10 ** rng.randrange(9)), 10 ** rng.randrange(12))
        value = near + rng.choice([0, 0, 1, Decimal("0.5"), Decimal("0.00001")])
        is_within = bounds.get("minimum", value) <= value < bounds.get("exclusiveMaximum", value + 1)
        assert constraint.matches(f"{value:f}") == (is_within and Fraction(value) % Fraction(step) == 0), (
            value
        )
    for text in (walk(constraint, rng, steps=4), walk_within_budget(constraint, rng)):
        assert first_error(schema, text) is None, text
