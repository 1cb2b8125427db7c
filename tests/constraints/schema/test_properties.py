"""Generated schemas against the `jsonschema` package."""

import json
import os
import random

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import handrail as hr
from tests.oracles import walk, walk_within_budget
from tests.validator import first_error

EXAMPLES = int(os.environ.get("HANDRAIL_EXAMPLES", "60"))
KEYS = ["a", "b", "ab", "é"]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]
PATTERNS = ["^a", "b$", "^[ab]{1,2}$", "a", "^(ab)*$", "^.$", "^(?!a)"]
NUMBERS = [0, 1, 2, -1, 10, 12, 0.5, -1.5, 1e-07]
SCALARS = [None, True, False, "", "aa", "ba", "abab", *KEYS, *NUMBERS]
VALUES = st.recursive(
    st.sampled_from(SCALARS),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from([*KEYS, "c"]), inner, max_size=3)
    ),
    max_leaves=5,
)


def random_value(rng, depth=2):
    kind = rng.randrange(4 if depth else 2)
    if kind == 2:
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    if kind == 3:
        return {key: random_value(rng, depth - 1) for key in rng.sample([*KEYS, "c"], rng.randrange(4))}
    return rng.choice(SCALARS)


def random_schema(rng, depth=3, is_member=False):
    if depth == 0 or rng.random() < 0.15:
        simple = [
            True,
            False,
            {"type": rng.choice(TYPES)},
            {"type": rng.choice(TYPES)},
            {"const": rng.choice(SCALARS)},
        ]
        return rng.choice(simple + [{"$ref": "#"}] * is_member)

    def member():
        return random_schema(rng, depth - 1, True)

    def same():
        return random_schema(rng, depth - 1, is_member)

    def keys():
        return rng.sample(KEYS, rng.randint(1, 2))

    def small():
        return rng.randrange(4)

    def number():
        return rng.choice(NUMBERS)

    def several(make):
        return lambda: [make() for _ in range(rng.randint(1, 3))]

    families = {
        "object": {
            "properties": lambda: {key: member() for key in keys()},
            "required": keys,
            "additionalProperties": member,
            "patternProperties": lambda: {pattern: member() for pattern in rng.sample(PATTERNS, 2)},
            "propertyNames": lambda: rng.choice(
                [{"pattern": rng.choice(PATTERNS)}, {"enum": keys()}, {"maxLength": 1}]
            ),
            "minProperties": small,
            "maxProperties": small,
            "dependentRequired": lambda: {rng.choice(KEYS): keys()},
            "dependentSchemas": lambda: {rng.choice(KEYS): same()},
            "unevaluatedProperties": member,
        },
        "array": {
            "items": member,
            "prefixItems": several(member),
            "contains": member,
            "minContains": small,
            "maxContains": small,
            "minItems": small,
            "maxItems": small,
            "uniqueItems": lambda: True,
            "unevaluatedItems": member,
        },
        "string": {"pattern": lambda: rng.choice(PATTERNS), "minLength": small, "maxLength": small},
        "number": {
            **dict.fromkeys(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"], number),
            "multipleOf": lambda: rng.choice([2, 3, 0.5, 0.25]),
        },
    }
    logic = {
        **dict.fromkeys(["allOf", "anyOf", "oneOf"], several(same)),
        **dict.fromkeys(["not", "if", "then", "else"], same),
        "enum": several(lambda: random_value(rng, 1)),
    }
    family = rng.choice(["object", "object", "array", "array", "string", "number"])
    chosen = rng.sample(list(families[family].items()), rng.randint(0, 3)) + rng.sample(
        list(logic.items()), rng.randrange(3)
    )
    return {name: make() for name, make in chosen} | ({"type": family} if rng.random() < 0.6 else {})


def check_schema(schema, rng, values=()):
    texts = [json.dumps(value) for value in [*values, *(random_value(rng) for _ in range(30))]]
    try:
        constraint = hr.json_schema(schema, key_order="any")
    except hr.ConstraintError as error:
        assert "unsatisfiable" in str(error)
        assert all(first_error(schema, text) for text in texts)
        return
    for text in texts:
        is_spelled_our_way = "e-07" not in text  # some rules take no exponent
        if is_spelled_our_way or constraint.matches(text):
            assert constraint.matches(text) == (first_error(schema, text) is None), text
    ordered = hr.json_schema(schema, whitespace=rng.choice(["flexible", "compact", 1]))
    for text in [walk(constraint, rng), walk(ordered, rng), walk_within_budget(ordered, rng)]:
        assert text is None or first_error(schema, text) is None, text


def test_tagged_branches_of_one_of_mean_what_a_validator_says():
    rng = random.Random(0)
    tags = ["a", "b", 1, 1.0, True]

    def branch():
        tag = rng.choice([{"const": rng.choice(tags)}, {"enum": rng.sample(tags, 2)}, {"type": "string"}])
        return {
            "properties": {"a": tag, "b": random_schema(rng, 0)},
            "required": rng.choice([["a"]] * 4 + [[]]),
        }

    for _ in range(12):
        schema = {"type": "object", "oneOf": [branch() for _ in range(4)]}
        check_schema(schema, rng, [{"a": tag} for tag in ["a", "b", 1, True]])


@pytest.mark.parametrize("keyword", ["anyOf", "oneOf"])
def test_lists_of_constants_mean_what_a_validator_says(keyword):
    rng = random.Random(0)
    values = ["a", "b", "", 0, 1, 1.0, True, False, None, [1], [1.0]]
    for _ in range(12):
        branches = [{"const": value, "title": "t"} for value in rng.choices(values, k=3)]
        check_schema(rng.choice([{keyword: branches}, {"not": {keyword: branches}}]), rng, values)


def test_unique_containers_are_compared_by_value():
    rng = random.Random(0)
    items = [[1], [1.0], [True], ["1"], [], {}, {"a": 1, "b": "x"}, {"b": "x", "a": 1.0}, {"a": "1,'b':'x'"}]
    check_schema({"uniqueItems": True}, rng, [[first, second] for first in items for second in items])


@settings(max_examples=EXAMPLES, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(seed=st.integers(0, 1 << 32), values=st.lists(VALUES, max_size=5))
def test_generated_schemas_mean_what_a_validator_says(seed, values):
    rng = random.Random(seed)
    check_schema(random_schema(rng), rng, values)
