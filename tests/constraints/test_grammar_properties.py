"""Generated grammars against Lark's Earley parser."""

import itertools
import os
import random

import lark
import pytest

import handrail as hr
from handrail.engine.work import spent
from tests.oracles import walk, walk_within_budget

ROUNDS = int(os.environ.get("HANDRAIL_EXAMPLES", "40"))
TERMINALS = ['"a"', '"b"', '"ab"', '","', "/a+/", "/[ab]/", "/b+a?/", "WORD"]
TEXTS = ["".join(letters) for size in range(6) for letters in itertools.product("ab, ", repeat=size)]


def random_grammar(rng):
    names = ["start", "x", "y"][: rng.randint(1, 3)]

    def term(depth):
        kind = rng.randrange(8 if depth else 5)
        if kind < 5:
            return rng.choice(TERMINALS if kind < 3 else names)
        return f"({options(depth - 1)}){rng.choice(['', '?', '*', '+', '~2', '~1..3'])}"

    def options(depth):
        return " | ".join(
            " ".join(term(depth) for _ in range(rng.randint(1, 3))) for _ in range(rng.randint(1, 2))
        )

    rules = [f"{name}: {options(1)}{rng.choice(['', '', ' |', ' | /b/'])}" for name in names]
    ignore = rng.choice(
        ["", "", '%ignore " "', "%ignore / +/\n%ignore /,a*/", '%ignore " "\n%ignore /ab[^ ]*/']
    )
    return "\n".join([*rules, 'WORD: "a" "b"*', ignore, ""])


def parses(parser, text):
    try:
        parser.parse(text)
    except lark.UnexpectedInput:
        return False
    except RuntimeError:  # Lark finds two parses, one for each way to skip the last text, and gives up
        return True
    return True


def check_grammar(source, rng):
    try:
        parser = lark.Lark(source, lexer="dynamic_complete", ambiguity="forest")
    except lark.GrammarError:  # Lark refuses a rule with two equal options
        return
    texts = [*TEXTS[:21], *rng.sample(TEXTS, 40)]
    try:
        constraint = hr.grammar(source)
    except hr.ConstraintError as error:
        assert "derives no text" in str(error)
        assert not any(parses(parser, text) for text in texts)
        return
    for text in texts:
        assert constraint.matches(text) == parses(parser, text), text
    for text in [walk(constraint, rng, steps=4), walk_within_budget(constraint, rng)]:
        assert len(text) > 25 or parses(parser, text), text


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_generated_grammars_mean_what_they_do_in_lark(seed):
    rng = random.Random(seed)
    check_grammar(random_grammar(rng), rng)


@pytest.mark.parametrize(
    "source",
    [
        'start: start start | "a" | "b" start "b"',
        'start: start start start "b"? | "a" | "ab"',
        'start: x "b" | y\nx: x y | y x | "b"\ny: y y | "a" | "bb" |',
        'start: "a" start? start? | start "b" start',
    ],
)
def test_long_texts_of_ambiguous_grammars_mean_what_they_do_in_lark(source):
    rng = random.Random(source)
    parser, constraint = lark.Lark(source, lexer="dynamic_complete", ambiguity="forest"), hr.grammar(source)
    texts = ["".join(rng.choices("ab", [3, 1], k=rng.randint(10, 18))) for _ in range(60)]
    verdicts = [parses(parser, text) for text in texts]
    assert [constraint.matches(text) for text in texts] == verdicts
    assert len(set(verdicts)) == 2


def test_a_step_of_the_most_ambiguous_grammar_takes_work_linear_in_the_text():
    def work_of_last_step(letter, count):
        assert hr.grammar(f'start: start start | "{letter}"').matches(letter * count)
        return spent()

    assert 0 < work_of_last_step("p", 400) < 5 * work_of_last_step("q", 100)
