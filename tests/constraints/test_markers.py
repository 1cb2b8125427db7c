"""Markers and special tokens under a ban, where the masks and `matches` must tell the same story."""

import itertools
import random

import pytest

import handrail as hr
from tests.oracles import END, accepts, allowed, vocabulary

NAMES = ["</think>", "<tool_call>", "END", "aa"]
VOCAB = vocabulary(specials=NAMES)
SPECIAL = dict(zip(NAMES, range(VOCAB.size - len(NAMES), VOCAB.size), strict=True))
PLAIN = vocabulary()
CALL = '{"name": "f", "arguments": {}}</tool_call>'
TAG = {"type": "tag", "begin": "<tool_call>", "content": {"type": "any_text"}, "end": "</think>"}


def tokens(*pieces):
    """A piece that names a special token is that token."""
    return [token for piece in pieces for token in ([SPECIAL[piece]] if piece in SPECIAL else piece.encode())]


@pytest.mark.parametrize(
    ("subject", "pieces"),
    [
        (hr.text(until="</think>"), ["so", "</think>"]),
        (hr.text(until=["</think>", "."], max_tokens=9), ["so", "</think>"]),
        (hr.regex("a?") + hr.text(until="</think>") + hr.regex("[a-z]+"), ["so", "</think>", "yes"]),
        (hr.repeat(hr.text(until="</think>")) | "no", ["so", "</think>", "</think>"]),
        (hr.tool_calls([{"name": "f"}]), ["so", "<tool_call>", CALL]),
        (hr.structural_tag({"format": TAG}), ["<tool_call>", "so", "</think>"]),
        (
            hr.text() + hr.structural_tag({"format": {"type": "token", "token": "</think>"}}),
            ["so", "</think>"],
        ),
    ],
)
def test_a_ban_reads_the_text_and_not_the_markers(subject, pieces):
    constraint, text = subject & hr.ban(["think", "call"], match="substring"), "".join(pieces)
    assert constraint.parse(text) == subject.parse(text)
    assert accepts(constraint, tokens(*pieces), VOCAB)
    assert accepts(constraint, text.encode(), PLAIN)
    assert not constraint.matches(text.replace("so", "think"))
    assert not accepts(constraint, tokens(*[piece.replace("so", "think") for piece in pieces]), VOCAB)
    assert not accepts(constraint, text.replace("so", "think").encode(), PLAIN)


def test_a_named_special_token_is_not_read_and_parts_two_words():
    constraint = ("re" + hr.special("END") + "fund") & hr.ban(["end", "refund"], match="substring")
    assert constraint.matches("reENDfund")
    assert accepts(constraint, tokens("re", "END", "fund"), VOCAB)


def test_a_marker_of_plain_text_hides_nothing():
    constraint = (hr.text(until=" ") + hr.text(until="END")) & hr.ban(["money back", "weekend"])
    for text in ("money back END", "a weekEND"):
        assert not constraint.matches(text)
        assert not accepts(constraint, text.encode(), VOCAB)
    assert not accepts(constraint, tokens("a week", "END"), VOCAB)
    assert accepts(constraint, b"money now END", VOCAB)


def test_reasoning_can_have_a_ban_of_its_own_under_another():
    constraint = ((hr.text(until="</think>") & hr.ban("a")) + hr.choice(["a", "b"])) & hr.ban("b")
    for text, is_valid in [
        ("c</think>a", True),
        ("a</think>a", False),
        ("b</think>a", False),
        ("c</think>b", False),
    ]:
        assert constraint.matches(text) == accepts(constraint, text.encode(), PLAIN) == is_valid
    with pytest.raises(hr.ConstraintError, match="across the edges"):
        constraint.matcher(VOCAB)


def test_an_intersection_reads_a_marker_as_text():
    constraint = (hr.text(until="</think>") + hr.regex("a*")) & hr.regex(".{9}")
    assert [constraint.matches(text) for text in ("a</think>", "</think>a", "</think>")] == [
        True,
        True,
        False,
    ]
    assert accepts(constraint, b"a</think>", VOCAB)


@pytest.mark.parametrize(
    "constraint",
    [
        hr.text(until="aa"),
        hr.text(until=["</think>", "<"]),
        hr.text(until=["</think>", "a<"]),
        hr.text(until=["</think>", "END"]) & hr.ban(["a<", "aend"], match="substring"),
        hr.text(until="</think>") & hr.ban(patterns="a$"),
        (hr.text(until="</think>") + hr.regex("a?")) & hr.ban(">a", match="substring"),
    ],
)
def test_whatever_the_masks_finish_matches(constraint):
    finished = 0
    for pieces in itertools.product(["", "a", "<", "/think>", "</think>", "END", "aa"], repeat=3):
        matcher = constraint.matcher(VOCAB)
        if all(map(matcher.advance, tokens(*pieces))) and matcher.is_complete:
            finished += 1
            assert constraint.matches("".join(pieces)), pieces
    assert finished


def random_constraint(rng, depth):
    if depth == 0:
        markers = rng.sample([*NAMES, "<", " "], rng.choice([1, 2]))
        return rng.choice(
            [
                hr.text(until=markers, max_tokens=rng.choice([None, 2])),
                hr.special(rng.choice(NAMES)),
                hr.regex("[ab ]{1,3}"),
                hr.json_schema({"type": "string", "maxLength": 2}),
            ]
        )
    first, second = random_constraint(rng, depth - 1), random_constraint(rng, depth - 1)
    return rng.choice([first + second, first | second, hr.optional(first) + second, hr.repeat(first, 0, 2)])


@pytest.mark.parametrize("seed", range(30))
def test_a_random_composition_has_true_masks_and_parses_what_it_finishes(seed):
    rng = random.Random(seed)
    ban = hr.ban(rng.sample(["think", "call", "end", "ba", "b<", ">b"], 2), match="substring")
    constraint = (random_constraint(rng, 2) | "x") & ban
    matcher, data = constraint.matcher(VOCAB), b""
    for _ in range(10):
        options = allowed(matcher, VOCAB)
        assert options == [token for token in range(VOCAB.size) if matcher.fork().advance(token)]
        if matcher.is_complete:
            constraint.parse(data.decode())
        lively = [token for token in options if token in [*SPECIAL.values(), *b'ab< "']]
        if not (options := lively or [token for token in options if token != END]):
            break
        token = rng.choice(options)
        assert matcher.advance(token)
        data += VOCAB.tokens[token]
