"""Masks of grammars, against brute force, on vocabularies whose tokens run across many terminals."""

import os
import random

import pytest

import handrail as hr
from tests.constraints.test_grammar_properties import random_grammar
from tests.oracles import after, allowed, brute_force, vocabulary, walk, walk_within_budget

ROUNDS = int(os.environ.get("HANDRAIL_EXAMPLES", "12"))
NAMES = [r"/[a-z]+/", r"/\w+/", r"/[A-Za-z][a-z\d-]*/", r"/[a-zé]{1,3}/", r"/[^ ()]+/", r"/.{1,2}/"]
OTHERS = ['"-"', '"--"', '"Z"', '"zZ"', '"’"', r'/".*?"/', r"/\d+(\.\d+)?/", '"\\n"', r"/-*/"]
IGNORED = ["", '%ignore " "', r"%ignore /\s+/" + "\n%ignore /--.*/", '%ignore " "\n%ignore /#.*/']
PIECES = [*'azZ1.-#"() \né’日', "--", "az", "()"]


def random_vocabulary(rng, pieces):
    tokens = {"".join(rng.choices(pieces, k=rng.randint(2, 6))) for _ in range(150)}
    return vocabulary([*tokens, *[" " + token for token in sorted(tokens)[::3]]])


def random_language(rng):
    name, other = rng.choice(NAMES), rng.choice(NAMES + OTHERS)
    sign, operator = rng.sample(OTHERS, 2)
    start = rng.choice(["item+", f"item ({operator} item)*", "item start?", f"item | start {operator} start"])
    return f'start: {start}\nitem: {name} | {other} | {sign} item | "(" start? ")"\n{rng.choice(IGNORED)}'


def random_keywords(rng):
    """Enough literals, each with a sequel of its own, that one lexeme reads them all."""
    words = sorted({"".join(rng.choices("azZ-é(", k=rng.randint(1, 3))) for _ in range(16)})
    sequels = ["start?", 'start ")"', "item", 'item? "."', "/[a-z]+/ item?"]
    options = [f'"{word}" {rng.choice(sequels)}' for word in words]
    return f'start: item+\nitem: "1" | {" | ".join(options)}\n{rng.choice(IGNORED)}'


def check_masks(source, vocab, rng):
    try:
        constraint = hr.grammar(source)
    except hr.ConstraintError:
        return
    wrappers = [
        constraint,
        constraint,
        constraint + rng.choice(["(", "a", "é", hr.json_schema(str)]),
        constraint & hr.ban(["az", "bba"]),
    ]
    constraint = rng.choice(wrappers)
    walk(constraint, rng, vocab, steps=5)
    walk_within_budget(constraint, rng, vocab)
    roomy = constraint.matcher(vocab, max_tokens=10_000)
    assert not constraint.is_exact or allowed(roomy, vocab) == brute_force(roomy, vocab)


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_languages_of_names_and_operators(seed):
    rng = random.Random(seed)
    check_masks(random_language(rng), random_vocabulary(rng, PIECES), rng)


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_generated_grammars(seed):
    rng = random.Random(seed)
    check_masks(random_grammar(rng), random_vocabulary(rng, "ab, "), rng)


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_languages_of_many_keywords(seed):
    rng = random.Random(seed)
    source = random_keywords(rng)
    check_masks(source, random_vocabulary(rng, PIECES), rng)
    constraint = hr.grammar(source)
    apart = constraint & hr.ban(["unused"])  # under a ban each keyword has a thread of its own
    for text in [walk(each, rng, steps=4) for each in (constraint, apart)]:
        assert text is None or (constraint.matches(text) and apart.matches(text)), text


def test_a_token_that_nests_very_deeply():
    vocab = vocabulary(["(" * 700, "(" * 700 + "x" + ")" * 701, "(" * 700 + "x" + ")" * 702])
    matcher = after(hr.grammar('start: "(" start ")" | "x"'), "(", vocab)
    assert [token in allowed(matcher, vocab) for token in range(vocab.size - 3, vocab.size)] == [
        True,
        True,
        False,
    ]


@pytest.mark.parametrize("max_tokens", range(20, 200, 30))
def test_a_budget_counts_what_a_token_opens(max_tokens):
    vocab = vocabulary(["(" * 40, " " + "(" * 9])
    matcher = hr.grammar('start: "(" start "))" | "x"\n%ignore " "').matcher(vocab, max_tokens=max_tokens)
    while not matcher.is_finished:
        assert matcher.advance(
            max(allowed(matcher, vocab), key=lambda token: vocab.tokens[token].count(b"("))
        )
    assert matcher.token_count <= max_tokens


def test_a_token_that_closes_a_context_far_below():
    vocab = vocabulary(["b!", "b?"])
    constraint = hr.grammar('start: inner "!"\ninner: "a" inner "c"? | "b"')
    matcher = after(constraint, "a" * 400, vocab)
    assert [token in allowed(matcher, vocab) for token in (vocab.size - 2, vocab.size - 1)] == [True, False]
