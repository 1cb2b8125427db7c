"""Regexes against Python's `re`, and their masks against brute force."""

import itertools
import os
import random
import re

import pytest

import handrail as hr
from tests.oracles import accepts, random_tokenisation, walk, walk_within_budget

ROUNDS = int(os.environ.get("HANDRAIL_EXAMPLES", "60"))
ATOMS = [
    "a",
    "b",
    "ab",
    " ",
    "é",
    ".",
    "[ab]",
    "[^a]",
    "[a-z]",
    r"\w",
    r"\W",
    r"\d",
    r"\s",
    "[a-zA-Z0-9 ]",
    "日",
    "A",
]
ASSERTIONS = ["^", "$", r"\b", r"\B", r"\Z", "(?<=a)", "(?<!b)"]
REPEATS = ["*", "+", "?", "{2}", "{0,2}", "{1,3}", "{2,}", "*?", "{1,20}"]
TEXTS = ["".join(letters) for size in range(1, 5) for letters in itertools.product("ab é", repeat=size)]


def random_pattern(rng, depth=3):
    kind = rng.randrange(10) if depth else 0
    if kind < 2:
        return rng.choice(ATOMS)
    if kind == 2:
        return rng.choice(ASSERTIONS) + rng.choice(ATOMS) if rng.random() < 0.5 else rng.choice(ASSERTIONS)
    left, right = random_pattern(rng, depth - 1), random_pattern(rng, depth - 1)
    if kind == 3:
        return f"(?{rng.choice(['=', '!', 'i:', 's:'])}{left}){right}"
    return (
        f"(?:{left}|{right})"
        if kind == 4
        else left + right
        if kind < 8
        else f"(?:{left}){rng.choice(REPEATS)}"
    )


def check_pattern(pattern, rng):
    oracle = re.compile(pattern)
    texts = [*rng.sample(TEXTS, 60), "a\n", "A", "1", "日"]
    try:
        constraint = hr.regex(pattern)
    except hr.ConstraintError as error:
        assert "no text meets" in str(error)
        assert not any(map(oracle.fullmatch, texts))
        return
    for text in texts:
        assert constraint.matches(text) == bool(oracle.fullmatch(text)), text
    for text in [walk(constraint, rng, steps=6), walk_within_budget(constraint, rng)]:
        assert oracle.fullmatch(text) or (not text and r"\B" in pattern), text  # before 3.14, \B fails on ""
        assert accepts(constraint, random_tokenisation(text, rng))


@pytest.mark.parametrize("pattern", [r"(?s:.*)(?:ri\Zg|ne)", r"(?:(?!a?\Z)[ab])*a\Za|b", r"(?:a(?!\Z))*\Z"])
def test_a_search_for_a_match_never_recurses_without_end(pattern):
    check_pattern(pattern, random.Random(0))


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_generated_patterns_mean_what_they_do_in_python(seed):
    rng = random.Random(seed)
    check_pattern(random_pattern(rng), rng)


@pytest.mark.parametrize("pattern", ["[ab]{3}", "a{2,3}|a{4}b", "(ab){2}|b{3}", "a{2}|[ab]{3} "])
def test_a_search_for_a_counted_run(pattern):
    check_pattern(f"(?s:.*)(?:{pattern})(?s:.*)", random.Random(0))
