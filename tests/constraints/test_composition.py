import pickle
import random
import re

import pytest

import handrail as hr
from tests.oracles import END, VOCAB, accepts, after, allowed, vocabulary, walk, walk_within_budget

NUMBER = hr.json_schema({"type": "integer"})
LIST = hr.json_schema({"type": "array", "items": {"type": "string"}})
THINKING = vocabulary(["</", "think>", ">["], specials=["</think>"])
MARKER = THINKING.size - 1

CASES = [
    ("n=" + NUMBER + hr.optional("!"), "n=12", ("n=", 12, None)),
    (hr.choice(["a", "ab"]) + hr.regex("b?c"), "abc", ("ab", "c")),
    (LIST | NUMBER | "none", '["a"]', ["a"]),
    (hr.repeat(NUMBER + ",", 1, 2), "1,2,", [(1, ","), (2, ",")]),
    (hr.repeat(hr.optional(LIST), 2), "[]", [[], None]),
    (hr.regex("[ab]+") & hr.regex(".{2}") & hr.ban("aa"), "ab", "ab"),
    (hr.text(until="</think>") + LIST, "a [1]</think>\n\n[]", ("a [1]", [])),
    (hr.text() + LIST & hr.ban("b"), 'a ["a"]', ("a ", ["a"])),
    (hr.grammar('start: "(" start ")" | "a"') + "." + LIST, "(a).[]", ("(a)", ".", [])),
]


@pytest.mark.parametrize(("constraint", "text", "value"), CASES)
def test_values_masks_and_pickling(constraint, text, value):
    assert pickle.loads(pickle.dumps(constraint)).parse(text) == value
    rng = random.Random(0)
    for output in [walk(constraint, rng, steps=10), walk_within_budget(constraint, rng)]:
        assert output is None or constraint.matches(output)


def test_json_spans_find_the_documents():
    assert (hr.text(until=":") + LIST + "!").json_spans("é: []!") == [(3, 5)]


def test_reasoning_ends_at_the_first_marker_however_it_is_written():
    constraint = hr.text(until="</think>") + LIST
    assert accepts(constraint, [*b"a</thin", MARKER, *b"[]"], THINKING)
    assert accepts(constraint, THINKING.encode(b"a</think>[]"), THINKING)
    assert not accepts(constraint, [*b"a</think>b", MARKER, *b"[]"], THINKING)
    assert not accepts(constraint, list(b"[]"), THINKING)


@pytest.mark.parametrize(("vocab", "ends"), [(THINKING, {b"<", b"</", b"</think>"}), (VOCAB, {b"<"})])
def test_reasoning_is_capped_in_tokens(vocab, ends):
    matcher = after(hr.text(until="</think>", max_tokens=3) + LIST, "abc", vocab)
    assert {vocab.tokens[token] for token in allowed(matcher, vocab)} == ends
    matcher.rollback(1)
    assert ord("x") in allowed(matcher, vocab)


def test_a_special_token_has_no_stand_in():
    constraint = hr.special("</think>") + "a"
    assert allowed(constraint.matcher(THINKING), THINKING) == [MARKER]
    with pytest.raises(hr.ConstraintError, match="no special token '</think>'"):
        constraint.matcher(VOCAB)


def test_an_end_token_that_the_constraint_names_must_come_last():
    assert accepts("a" + hr.special("<end>"), [ord("a")])
    matcher = after(hr.text(until="<end>") + "b", "a")
    assert END not in allowed(matcher) and not matcher.advance(END)
    assert allowed(after("a" + hr.special("<end>") + "b", "a")) == []


def test_exactness_is_unknown_where_only_some_vocabularies_can_serve():
    assert not (((hr.text(until="</think>") & hr.ban("a")) + LIST) & hr.ban("b")).is_exact


def test_a_ban_looks_ahead_into_the_constraint():
    assert allowed((hr.choice(["refund", "ok"]) & hr.ban("refund")).matcher(VOCAB)) == [ord("o")]
    schema = {"properties": {"refund": True}, "additionalProperties": False}
    assert ord('"') not in allowed(after(hr.json_schema(schema) & hr.ban("Refund"), "{"))


def test_a_banned_word_cannot_be_split_between_parts():
    constraint = ("ref" + hr.grammar('start: "und" | "(" start ")" | "it"')) & hr.ban("refund")
    assert constraint.matches("refit") and constraint.matches("ref(und)") and not constraint.matches("refund")


@pytest.mark.parametrize(
    ("phrase", "banned", "innocent"),
    [
        ("refund", ["REFUND", "a refund.", "refund\u200b"], ["refunds", "érefund", "ref und"]),
        ("straße", ["STRASSE", "Straße"], ["straßen"]),
        ("café", ["cafe\u0301", "CAFÉ"], ["cafe"]),
        ("退款", ["我们会退款给你"], ["退货"]),
        ("कम", ["यह कम है"], ["कमी"]),
    ],
)
def test_words_in_any_script(phrase, banned, innocent):
    assert [text for text in banned + innocent if hr.ban(phrase).matches(text)] == innocent


def test_token_ids_can_be_banned():
    constraint = hr.choice(["ab"]) & hr.ban(tokens=[ord("a")])
    assert [VOCAB.tokens[token] for token in allowed(constraint.matcher(VOCAB))] == [b"ab", b"ab"]
    assert not constraint.matcher(VOCAB).advance(ord("a")) and not constraint.is_exact


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: LIST & hr.regex(".*"), "is not regular"),
        (lambda: hr.regex("a") & hr.regex("b"), "no text meets"),
        (lambda: hr.json_schema({"const": "a"}) & hr.ban("a"), "no text meets"),
        (lambda: hr.ban(tokens=[1]) + "a", "covers the whole output"),
        (lambda: LIST + 3, "not int"),
        (lambda: hr.choice([]), "at least one"),
        (lambda: hr.choice("yes"), "not one string"),
        (lambda: hr.choice(["\ud800"]), "surrogate"),
        (lambda: hr.text(until="a" * 300), "MARKER_CHARACTERS"),
        (lambda: hr.ban(""), "cannot be empty"),
        (lambda: hr.ban(patterns="a*"), "matches the empty text"),
        (lambda: hr.repeat("a", 2, 1), "min <= max"),
        (lambda: hr.regex(r"(a)\1"), "backreferences are not supported at position 3"),
        (lambda: hr.regex("(" * 200 + ")" * 200), "PATTERN_NESTING"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(hr.ConstraintError, match=re.escape(message)):
        build()


def test_a_mismatch_says_where_and_what():
    constraint = hr.json_schema({"type": "array", "items": {"enum": ["tea", "milk"]}})
    assert str(constraint.check('[\n "x"]')) == "line 2, column 3: expected 'milk\"' or 'tea\"', found 'x'"
    assert constraint.check('["tea"').offset == 6 and constraint.check("[]") is None


@pytest.mark.parametrize("ending", ["a", "a" | hr.json_schema({"type": "null"})])
def test_a_banned_word_may_end_a_longer_one_that_a_grammar_began(ending):
    first = hr.grammar('start: "(" start ")" | "x"') | hr.json_schema({"type": "array"})
    constraint = (first + ending) & hr.ban("a")
    assert constraint.matches("xa") and not constraint.matches("(x)a")
    assert ord("a") in allowed(after(constraint, "x"))
    with pytest.raises(hr.ConstraintError, match="no text meets"):
        (hr.json_schema({"type": "array"}) + "a") & hr.ban("a")
