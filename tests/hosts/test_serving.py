import json
import os
import subprocess
import sys

import pytest
import tokenizers

import handrail as hr
from handrail.hosts.serving import RequestMatcher, build_constraint, read_vocabulary

END, STOP, A, B = range(4)
VOCABULARY = hr.Vocabulary([b"<end>", b"<stop>", b"a", b"b"], eos_ids=[END], special_ids=[END, STOP])
TAG = {"structures": [{"begin": "<f>", "schema": {"type": "null"}, "end": "</f>"}], "triggers": ["<f"]}


def allowed(request):
    bitmask = hr.allocate_mask(1, VOCABULARY.size)
    request.fill_mask(bitmask, 0)
    return [token_id for token_id in range(VOCABULARY.size) if bitmask[0, 0] >> token_id & 1]


@pytest.mark.parametrize(
    ("kind", "source", "valid", "invalid"),
    [
        ("json", '{"type": "integer"}', "1", "1.5"),
        ("json_object", "", '{"a": 1}', "[]"),
        ("regex", "a+", "aa", "b"),
        ("choice", '["a", "b"]', "b", "ab"),
        ("ban", ["no"], "note", "oh no"),
        ("grammar", '# GBNF\nroot ::= "a"+', "aa", "b"),
        ("grammar", 'start: "::=" "a"', "::=a", "a"),
        ("structural_tag", json.dumps(TAG), "hi <f>null</f>", "hi <f>1</f>"),
    ],
)
def test_each_kind_of_request_is_built(kind, source, valid, invalid):
    constraint = build_constraint(kind, source)
    assert (constraint.matches(valid), constraint.matches(invalid)) == (True, False)


@pytest.mark.parametrize(("kind", "source"), [("json", "{"), ("choice", "a"), ("regex", "("), ("xml", "")])
def test_a_bad_request_is_a_constraint_error(kind, source):
    with pytest.raises(hr.ConstraintError):
        build_constraint(kind, source)


@pytest.mark.parametrize(("size", "tokens"), [(2, [b"a", b"</s>"]), (4, [b"a", b"</s>", b"<image>", b""])])
def test_the_vocabulary_takes_the_size_of_the_model(size, tokens):
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({"a": 0}, []))
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(["</s>", "<image>"])
    assert read_vocabulary(tokenizer, size).tokens == tokens


def test_tokens_are_taken_all_or_none_up_to_the_requests_own_stop_token():
    request = RequestMatcher(hr.regex("ab"), VOCABULARY, {STOP, 99})
    assert request.count_allowed([A, B, -1]) == 2
    assert not request.accept([A, B, END])
    assert allowed(request) == [A]
    assert request.accept([A, B, STOP, A])
    assert request.matcher.is_finished


def test_a_dead_end_allows_only_a_stop_token_which_is_then_refused():
    request = RequestMatcher(hr.regex("ac"), VOCABULARY, None)
    assert request.accept([A])
    assert allowed(request) == [END]
    assert not request.accept([END])


def test_the_vllm_plugin_does_nothing_unless_asked():
    code = "import sys, handrail.hosts.plugins as p; p.register_with_vllm(); sys.exit('vllm' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"HANDRAIL_VLLM": ""}, check=True)
