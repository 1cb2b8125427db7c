import copy
import gc
import json
import pickle
import random
import subprocess
import sys
import threading

import numpy as np
import pytest

import handrail as hr
from handrail.engine import cache
from tests.oracles import END, VOCAB, after, allowed, brute_force, vocabulary, walk

PERSON = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}


def test_a_refused_token_changes_nothing():
    matcher = after(hr.choice(["abc"]), "a")
    before = allowed(matcher)
    for token in (ord("x"), END, -1, VOCAB.size, VOCAB.tokens.index(b"")):
        assert not matcher.advance(token)
    assert allowed(matcher) == before == [ord("b")]


def test_an_end_token_finishes_and_can_be_rolled_back():
    matcher = after(hr.choice(["a", "ab"]), "a")
    assert matcher.is_complete and not matcher.is_finished
    assert matcher.advance(np.int64(END))
    assert matcher.is_finished and allowed(matcher) == [END] and not matcher.advance(ord("b"))
    matcher.rollback(1)
    assert not matcher.is_finished and allowed(matcher) == [ord("b"), END]
    with pytest.raises(hr.HandrailError, match="cannot roll back 2"):
        matcher.rollback(2)
    matcher.reset()
    assert matcher.token_count == 0 and not matcher.is_complete


@pytest.mark.parametrize("duplicate", [hr.Matcher.fork, copy.copy, copy.deepcopy])
def test_a_fork_is_independent_and_keeps_its_history(duplicate):
    matcher = after(hr.choice(["ax", "ay"]), "a")
    other = duplicate(matcher)
    assert matcher.advance(ord("x")) and other.advance(ord("y"))
    other.rollback(2)
    assert matcher.is_complete and allowed(other) == [ord("a")]


def test_forced_bytes_stop_at_the_first_choice():
    assert hr.choice(["seal", "sea lion"]).matcher(VOCAB).forced_bytes() == b"sea"
    assert after(hr.json_schema(PERSON), '{"').forced_bytes() == b'name"'
    assert hr.json_schema(PERSON, whitespace="compact").matcher(VOCAB).forced_bytes() == b'{"name":"'
    assert after(hr.regex("ab?"), "a").forced_bytes() == b""


def test_end_tokens_can_be_given_for_one_request():
    matcher = hr.regex("a[ab]?").matcher(VOCAB, eos_ids=[ord("b")])
    assert matcher.advance(ord("a"))
    assert allowed(matcher) == [ord("a"), ord("b")]
    assert matcher.advance(ord("b")) and matcher.is_finished
    assert ord("b") not in allowed(hr.regex("[ab]").matcher(VOCAB, eos_ids=[ord("b")]))


def test_special_tokens_never_match_text():
    vocab = vocabulary(specials=["<s>"])
    options = allowed(hr.text().matcher(vocab), vocab)
    assert vocab.size - 1 not in options and 0xFF not in options
    assert not after(hr.regex("<s>|<end>"), "", vocab).advance(vocab.size - 1)


def test_a_missing_byte_is_a_dead_end_and_not_an_empty_mask():
    vocab = hr.Vocabulary([b"a", b""], eos_ids=[1])
    with pytest.raises(hr.DeadEndError, match="expected 'b'"):
        hr.choice(["b"]).matcher(vocab).fill_mask(hr.allocate_mask(1, 2), 0)


def test_fill_mask_writes_its_whole_row_and_no_other():
    bitmask = np.full((2, 40), -1, dtype=np.int32)
    hr.choice(["\x01"]).matcher(VOCAB).fill_mask(bitmask, 1)
    assert bitmask[1].tolist() == [2] + [0] * 39 and (bitmask[0] == -1).all()


@pytest.mark.parametrize(
    ("bitmask", "row"),
    [(np.zeros((1, 2), np.int32), 0), (np.zeros((1, 40), np.int64), 0), (np.zeros((1, 40), np.int32), 1)],
)
def test_a_bitmask_that_cannot_hold_the_mask_is_refused(bitmask, row):
    with pytest.raises(hr.HandrailError, match="bitmask"):
        hr.text().matcher(VOCAB).fill_mask(bitmask, row)


def test_one_constraint_serves_several_vocabularies():
    constraint, other = hr.json_schema(PERSON), vocabulary(['{"name', '{"x'])
    for vocab in (VOCAB, other, VOCAB, pickle.loads(pickle.dumps(other))):
        matcher = constraint.matcher(vocab)
        assert allowed(matcher, vocab) == brute_force(matcher, vocab)


@pytest.mark.parametrize(
    "constraint",
    [
        hr.json_schema({"items": {"properties": {"a": {"pattern": "^a+b"}}}, "uniqueItems": True}),
        hr.grammar('start: "a" start "b" | /[ab ]+/\n%ignore ","'),
        hr.regex(r"\w{2,30}\b.") & hr.ban("ab"),
    ],
)
def test_eviction_never_disturbs_a_live_matcher(constraint):
    rng = random.Random(0)
    matcher = constraint.matcher(VOCAB)
    for _ in range(25):
        expected = allowed(matcher)
        cache.evict()
        VOCAB.scanner.evict()
        assert allowed(matcher.fork()) == expected == brute_force(matcher)
        assert matcher.advance(rng.choice([token for token in expected if token != END] or [END]))


def test_threads_that_share_a_constraint_get_the_masks_of_one_thread():
    def texts(constraint):
        return [walk(constraint, random.Random(seed), steps=8) for seed in range(3)]

    schema = {
        "additionalProperties": {
            "oneOf": [{"type": "string"}, {"type": "object", "$ref": "#"}, {"maxLength": 1}]
        }
    }
    expected, constraint, found = texts(hr.json_schema(schema)), hr.json_schema(schema), []
    threads = [threading.Thread(target=lambda: found.append(texts(constraint))) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == [expected] * 4


def test_a_dropped_constraint_leaves_nothing_behind():
    def use(number):
        schema = {
            "type": "array",
            "items": {"type": "object", "properties": {f"k{number}": {"type": "string"}}},
        }
        matcher = hr.json_schema(schema).matcher(VOCAB)
        for byte in json.dumps([{f"k{number}": "x"}] * 3).encode():
            assert byte in allowed(matcher) and matcher.advance(byte)

    def blocks():
        cache.evict()
        VOCAB.scanner.evict()
        gc.collect()
        return sys.getallocatedblocks()

    use(0)
    before = blocks()
    for number in range(50):
        use(number)
    assert blocks() - before < 1000


DEEP = """
import threading
import handrail as hr

def run():
    vocab = hr.Vocabulary([bytes([byte]) for byte in range(256)] + [b""], eos_ids=[256])
    cases = [
        (hr.json_schema(True), b"[" * 2000 + b"]" * 2000),
        (hr.json_schema({"maxLength": 100_000}), b'"' + b"a" * 20_000 + b'"'),
        (hr.grammar('start: "a" start "b"? | "(" start ")" | "c"'), b"(" * 5000 + b"c" + b")" * 5000),
    ]
    while cases:
        constraint, data = cases.pop()
        matcher = constraint.matcher(vocab)
        assert all(map(matcher.advance, data)) and matcher.is_complete
    del constraint, matcher
    print("freed")

needs_more = hr.engine.matcher.__file__.endswith(".py")
threading.stack_size(1 << 20 if needs_more else 256 << 10)
threading.Thread(target=run).start()
"""


def test_long_and_deep_outputs_are_freed_safely_on_a_small_stack():
    done = subprocess.run([sys.executable, "-X", "dev", "-c", DEEP], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "freed\n"), done.stderr


def test_a_rating_from_one_to_five():
    vocab = vocabulary(['{"r', '":5', '": 5}', '":"five', '"r":'])
    rating = {"type": "integer", "minimum": 1, "maximum": 5}
    constraint = hr.json_schema({"type": "object", "properties": {"r": rating}, "required": ["r"]})

    def tokens(text):
        return {vocab.tokens[token] for token in allowed(after(constraint, text, vocab), vocab)}

    assert {token[:1] for token in tokens("")} == {b"{"}
    assert b"5" not in tokens("{") and b'"r":' in tokens("{")
    assert b"5" in tokens('{"r":') and b"6" not in tokens('{"r":')
    assert not any(token[:1].isdigit() for token in tokens('{"r": 5'))
    assert {b'":5', b'": 5}'} <= tokens('{"r') and b'":"five' not in tokens('{"r')
    named = hr.json_schema({"properties": {"r": {"enum": ["five"]}}})
    assert after(named, '{"r', vocab).advance(vocab.tokens.index(b'":"five'))


def test_a_fork_keeps_its_mask_when_the_original_moves_on():
    matcher = after(hr.regex("(a|b)(c|d)(e|f)"), "a")
    before, fork = allowed(matcher), matcher.fork()
    assert matcher.advance(ord("c")) and allowed(matcher) != before
    assert allowed(fork) == before
