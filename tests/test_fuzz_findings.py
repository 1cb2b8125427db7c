"""Inputs on which the fuzzers found a fault, each walked with every mask checked."""

import random
from functools import partial

import pytest

import handrail as hr
from tests.oracles import after, allowed, brute_force, walk

FINDINGS = [
    (partial(hr.grammar, syntax="gbnf"), "root ::= root root | .", ""),
    (hr.structural_tag, {"format": {"type": "plus", "content": {"type": "any_text", "max_chars": 2}}}, ""),
    (hr.json_schema, {"minimum": 5e-324}, "0.00"),
    (hr.json_schema, {"uniqueItems": True, "enum": [[], [1, -1.5, 1]]}, "[1,-1.50"),
    (hr.json_schema, {"uniqueItems": True, "enum": [0, ["a", "", "a"]]}, '["a","'),
]


@pytest.mark.parametrize(("read", "source", "text"), FINDINGS)
def test_masks_agree_with_advance(read, source, text):
    constraint = read(source)
    matcher = after(constraint, text)
    assert allowed(matcher) == brute_force(matcher)
    output = walk(constraint, random.Random(0), steps=6)
    assert output is None or constraint.matches(output)
