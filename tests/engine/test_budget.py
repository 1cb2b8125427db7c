import json
import random

import pytest

import handrail as hr
from tests.oracles import END, VOCAB, after, allowed, vocabulary, walk

ROOMS = {"type": "array", "items": {"enum": ["hall", "attic", "den"]}, "uniqueItems": True}


def test_a_budget_that_is_too_small_names_one_that_would_do():
    constraint = hr.choice(["xyzxyz"])
    with pytest.raises(hr.BudgetError, match="in 2 tokens; 3 would do") as raised:
        constraint.matcher(VOCAB, max_tokens=2)
    assert allowed(constraint.matcher(VOCAB, max_tokens=raised.value.needed)) == [VOCAB.tokens.index(b"xyz")]


def test_the_last_token_of_the_budget_is_an_end_token():
    matcher = after(hr.text(), "abc", max_tokens=4)
    assert allowed(matcher) == [END] and matcher.is_budget_binding
    assert ord("d") in allowed(matcher.without_budget())
    matcher.rollback(1)
    assert ord("d") in allowed(matcher)


def test_a_distant_limit_changes_no_mask():
    constraint, text = hr.json_schema({"properties": {"a": ROOMS}}), '{"a": ["den", "hall"], "b": [1.5, {}]}'
    for length in range(len(text)):
        matcher = after(constraint, text[:length], max_tokens=10_000)
        assert allowed(matcher) == allowed(matcher.without_budget()) and not matcher.is_budget_binding


@pytest.mark.parametrize("start", ["", "c"])
def test_a_way_of_ten_million_bytes_is_ruled_out(start):
    matcher = hr.regex(f"b|{start}[a c-z]{{9999990}}").matcher(VOCAB, max_tokens=16)
    assert allowed(matcher) == [ord("b")]


def test_a_long_way_is_offered_if_its_tokens_fit():
    constraint = hr.regex("b|ca{12000}")  # the longest run of a that is a token has six
    assert ord("c") in allowed(constraint.matcher(VOCAB, max_tokens=2_020))
    assert ord("c") not in allowed(constraint.matcher(VOCAB, max_tokens=2_001))


def test_a_unique_list_can_go_on_while_there_is_room():
    matcher = after(hr.json_schema(ROOMS), '["hall', max_tokens=20)
    assert VOCAB.tokens.index(b'","') in allowed(matcher)


def test_a_completion_steps_round_a_repeated_item():
    item = {"properties": {"a": {"type": "boolean"}}, "required": ["a"], "type": "object"}
    item["additionalProperties"] = False
    constraint = hr.json_schema({"type": "array", "items": item, "minItems": 2, "uniqueItems": True})
    assert json.loads(constraint.matcher(VOCAB).completion()) == [{"a": True}, {"a": False}]


def test_a_vocabulary_without_single_bytes_is_searched():
    vocab = hr.Vocabulary([b'{"r":', b"7", b"}", b" ", b""], eos_ids=[4])
    constraint = hr.json_schema(
        {"properties": {"r": {"type": "integer"}}, "required": ["r"], "type": "object"}
    )
    assert allowed(constraint.matcher(vocab, max_tokens=4), vocab) == [0]
    with pytest.raises(hr.BudgetError, match="4 would do"):
        constraint.matcher(vocab, max_tokens=3)
    with pytest.raises(hr.BudgetError, match="can spell"):
        hr.choice(["x"]).matcher(vocab, max_tokens=9)


@pytest.mark.parametrize("seed", range(2))
def test_banned_ids_and_special_markers_fit_the_budget(seed):
    vocab = vocabulary(specials=["</think>"])
    constraint = (hr.text(until="</think>") + hr.json_schema({"const": "ab"})) & hr.ban(tokens=[ord("a")])
    text = walk(constraint, random.Random(seed), vocab, max_tokens=6)
    assert text is None or text.endswith('"ab"')


def test_matchers_with_and_without_a_budget_share_a_grammar():
    constraint, token = hr.grammar('root ::= "(" root ")" | [ab]+', syntax="gbnf"), VOCAB.tokens.index(b"ab")
    for max_tokens, tokens in [(5, [token]), (None, [token, ord("b")]), (2, [token])]:
        matcher = constraint.matcher(VOCAB, max_tokens=max_tokens)
        assert all(each in allowed(matcher) and matcher.advance(each) for each in tokens)
    assert allowed(matcher) == [END]


@pytest.mark.parametrize(
    "constraint",
    [
        hr.json_schema({"type": "string", "minLength": 10**6}),
        hr.json_schema({"type": "array", "minItems": 10**5}),
        hr.repeat(hr.json_schema({"type": "null"}), 10**9),
        hr.regex("a{1000000000}"),
    ],
)
def test_a_huge_minimum_is_refused_without_being_written_out(constraint):
    with pytest.raises(hr.ConstraintError, match="would do|SOURCE_CHARACTERS"):
        constraint.matcher(VOCAB, max_tokens=100)


@pytest.mark.parametrize("max_tokens", range(14, 26, 2))
def test_a_completion_is_not_reused_after_another_key(max_tokens):
    schema = {"prefixItems": [{"type": "object", "minProperties": 2}], "items": False}
    matcher = hr.json_schema(schema).matcher(VOCAB, max_tokens=max_tokens)
    for data in [b"[{", b'"}', b"L", b",", b"\xf0\x9f", b"\x97\xa5", b".0", b'61"']:
        if not matcher.advance(VOCAB.tokens.index(data)):
            break
        assert allowed(matcher)


def test_the_way_that_a_mask_counted_on_is_found_again():
    vocab = vocabulary(["jk", "lmnop"])
    source = 'start: "z" | "qxwv" | "q" r\nr: "jkl" t\nt: "mnop" | "(((((" t ")"'
    matcher = hr.grammar(source).matcher(vocab, max_tokens=4)
    assert matcher.advance(ord("q"))
    assert allowed(matcher, vocab) == [vocab.tokens.index(b"jk")]


@pytest.mark.parametrize(
    "constraint",
    [
        hr.json_schema({"minProperties": 10**9}),
        hr.grammar('root ::= "{" root{1000000000} | "1"', syntax="gbnf"),
    ],
)
def test_a_way_that_cannot_fit_is_not_written_out(constraint):
    options = allowed(constraint.matcher(VOCAB, max_tokens=16))
    assert ord("1") in options and ord("{") not in options


@pytest.mark.parametrize("max_tokens", range(18, 24))
def test_a_unique_item_may_leave_only_a_longer_kind_for_the_next(max_tokens):
    vocab = hr.Vocabulary([bytes([byte]) for byte in range(256)] + [b""], eos_ids=[END])
    schema = {"type": "array", "items": {"enum": [1, "ab" * 6]}, "minItems": 2, "uniqueItems": True}
    matcher = hr.json_schema(schema, whitespace="compact").matcher(vocab, max_tokens=max_tokens + 1)
    for byte in b"[1.00":
        assert not matcher.advance(byte) or allowed(matcher, vocab)
