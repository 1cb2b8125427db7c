"""The shortcuts that a scan takes only pay on a real vocabulary, so they are checked on one."""

import random

import pytest

import handrail as hr
from benchmarks.vocabularies import llama3
from tests.oracles import after, allowed, brute_force, vocabulary

STRING = hr.json_schema({"type": "string"})
WORDS = ["the", "refund", "a", "money back", "naïve", "kiss", "не"]
CASES = [
    (STRING, '"'),
    (STRING, '"\\u00'),
    (hr.json_schema({"minLength": 2, "maxLength": 5}), '"a'),
    (hr.json_schema({"pattern": r"^(\S+\s+){0,2}\S+$", "maxLength": 30}), '"a b'),
    (hr.json_schema({"format": "uri", "pattern": "png$"}), '"https://a'),
    (hr.json_schema({"properties": {"name": {"type": "string"}, "s": True}}), '{"'),
    (hr.json_schema({"items": {"type": "string"}, "uniqueItems": True}), '["", "." ,"'),
    (hr.json_schema({"pattern": r"\.(gif|jpg)$", "maxLength": 12}), '"a.'),
    (hr.json_schema({"not": {"pattern": "[0-9a-f]{12}"}}), '"abc'),
    (hr.json_schema({"properties": {"/": True, "é": True, "": True}}), '{"'),
    (hr.regex(r".*(ing|\ned)") + STRING, "i"),
    (hr.grammar('root ::= "\\"" [^"]* "\\"" [ \\n]* root? "]"', syntax="gbnf"), '"a'),
    (hr.regex(r"\p{L}{1,6}\d?"), "é"),
    (hr.regex(r"[\w ]{0,300}") + STRING, "a"),
    (hr.ban(WORDS), ""),
    (hr.ban(WORDS), "a"),
    (hr.ban(WORDS, match="substring", patterns=r"\d\d"), "ref"),
    (STRING & hr.ban(WORDS), '"money'),
    (hr.json_schema({"maxLength": 7}) & hr.ban(WORDS), '"th'),
    ((hr.text(until="</think>") + STRING) & hr.ban(WORDS, match="prefix"), "ki"),
    (hr.grammar('start: (N | S | "(" start ")" | "-" N)+\nN: /[a-z]+/\nS: /".*?"/\n%ignore " "'), "(ab"),
    (hr.grammar('start: "-" start | /[a-z]+/ ("-" start)?\n%ignore /\\s+/\n%ignore /--.*/'), "a"),
    (hr.grammar('start: (/[a-z*=-]+/ | /\\d+/ | "(" start ")")+\n%ignore /\\s+/\n%ignore /;.*/'), "("),
    (hr.grammar('start: /\\w+/ (/[.’]/ start | /\\w+/ | /".*?"/)?\n%ignore " "'), "é"),
    (hr.grammar('start: /[a-z]{1,6}/ ("AS" | "(" start ")")*\n%ignore " "') + "!", ""),
    (hr.grammar('start: x*\nx: /[a-z]/ | x+ "*" | "(" start ")"'), "ab" * 20),
    (hr.regex(r"(?s).{0,2}") + STRING, ""),
    (hr.ban([*WORDS, "退款", "c++"]), "退"),
    (hr.ban([*WORDS, "退款"], match="prefix"), "x"),
    (hr.json_schema({"properties": {"a": True}}) & hr.ban(WORDS), '{"a'),
    (hr.regex(r"[\w ]{1,9}") & hr.ban(WORDS), "th"),
    (hr.ban(WORDS) + hr.regex(r"\d"), "the"),
]


@pytest.fixture(scope="module")
def llama():
    """Llama 3's tokens, with every byte first so that `after` can feed text. The size is a multiple of 32."""
    tokens = [bytes([byte]) for byte in range(256)] + [b""] + llama3().table.tokens[257:128_000]
    return hr.Vocabulary(tokens, eos_ids=[256])


@pytest.mark.model
@pytest.mark.parametrize(("constraint", "text"), CASES, ids=lambda value: str(value)[:40])
def test_masks_over_a_real_vocabulary(constraint, text, llama):
    matcher = after(constraint, text, llama)
    assert allowed(matcher, llama) == brute_force(matcher, llama)


@pytest.mark.model
@pytest.mark.parametrize("slack", range(5))
@pytest.mark.parametrize(
    ("schema", "text"),
    [
        ({"type": "string", "maxLength": 500}, '"a'),
        ({"type": "string", "minLength": 20}, '"a'),
        ({"type": "string", "pattern": "é:[0-9]"}, '"a'),
        ({"type": "object", "properties": {"a": True, "name": True}}, '{"'),
    ],
)
def test_every_token_that_a_tight_budget_allows_can_be_finished(schema, text, slack, llama):
    constraint = hr.json_schema(schema)
    least = len(text) + len(llama.encode(after(constraint, text, llama).completion())) + 1
    matcher = after(constraint, text, llama, max_tokens=least + 2 + slack)
    options = allowed(matcher, llama)
    unusual = [token for token in options if not llama.tokens[token].strip().isalpha()]
    assert set(options) <= set(allowed(matcher.without_budget(), llama))
    assert len(options) > 1_000 or slack == 0
    for token in random.Random(slack).sample(unusual, 150) + options[:256]:
        fork = matcher.fork()
        assert fork.advance(token)
        assert len(llama.encode(fork.completion())) < least + 2 + slack - fork.token_count, llama.tokens[
            token
        ]


@pytest.mark.parametrize("padding", range(32))
def test_any_size_of_vocabulary(padding):
    vocab = vocabulary(["；\n", *random.Random(0).choices(["x", "é\t"], k=padding)])
    matcher = after(STRING, '"', vocab)
    assert allowed(matcher, vocab) == brute_force(matcher, vocab)
