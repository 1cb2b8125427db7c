"""Model-written cases, after the kinds of faults that users of other engines report."""

import json
from pathlib import Path

import pytest

import handrail as hr
from benchmarks.vocabularies import llama3
from tests.oracles import VOCAB, accepts

CASES = [json.loads(line) for line in Path(__file__).with_name("known_faults.jsonl").read_text().splitlines()]
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])


def check(case, vocab, encode):
    kind, spec = case["kind"], case["spec"]
    constraint = hr.grammar(spec, syntax=kind) if kind in ("lark", "gbnf") else getattr(hr, kind)(spec)
    for text in case["accept"] + case["reject"]:
        assert accepts(constraint, encode(text), vocab) == (text in case["accept"]), text


@each_case
def test_byte_by_byte(case):
    check(case, VOCAB, lambda text: list(text.encode()))


@pytest.fixture(scope="module")
def llama():
    tokenizer = llama3()
    return hr.Vocabulary.from_tokenizer(tokenizer.native), tokenizer.encode


@pytest.mark.model
@each_case
def test_as_tokenised(case, llama):
    check(case, *llama)
