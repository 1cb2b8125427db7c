import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import handrail as hr
from handrail.constraints.schema.policy import FLEXIBLE, Policy
from handrail.engine import cache
from handrail.engine.work import begin_call, spend
from handrail.limits import CACHE_BYTES, CALL_WORK
from tests.oracles import END, VOCAB, allowed


def test_work_is_counted_for_each_call():
    for _ in range(3):
        begin_call()
        spend(CALL_WORK - 1)
    with pytest.raises(hr.LimitError, match="CALL_WORK"):
        spend(1)
    spend(CALL_WORK - 1)


def test_no_thread_is_refused_for_the_work_of_another():
    begin_call()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(spend, CALL_WORK - 1).result()
    spend(CALL_WORK // 2)


def test_work_left_over_does_not_refuse_the_next_step():
    matcher = hr.regex("x[ab]{3}y").matcher(VOCAB)
    for byte in b"xabay":
        for step in (lambda byte=byte: byte in allowed(matcher), lambda byte=byte: matcher.advance(byte)):
            begin_call()
            spend(CALL_WORK - 1)
            assert step()


CONSTRAINTS = [
    lambda: hr.json_schema(
        {"uniqueItems": True, "items": {"multipleOf": 7, "pattern": "^a.b"}, "type": "array"}
    ),
    lambda: hr.json_schema({"type": "object", "additionalProperties": {"format": "date"}}) & hr.ban("ab"),
    lambda: hr.grammar('start: start "+" A | "(" start ")" | A\nA: /[a-c]+/\n%ignore " "'),
    lambda: hr.text(until="ab", max_tokens=4) + hr.regex(r"(\w{1,3}\b.){3,}"),
]


def masks(constraint, before_step=lambda: None):
    rng, matcher, found = random.Random(0), constraint.matcher(VOCAB), []
    while len(found) < 10 and not matcher.is_finished:
        before_step()
        found.append(allowed(matcher))
        before_step()
        assert matcher.advance(rng.choice([token for token in found[-1] if token != END] or [END]))
    return found


@pytest.mark.parametrize("make", CONSTRAINTS)
def test_eviction_in_the_middle_of_a_step_changes_no_mask(make):
    expected, rng = masks(make()), random.Random(1)

    def fill_the_cache():
        cache.evict()
        begin_call()
        cache.charge(CACHE_BYTES - rng.randrange(5_000))

    assert masks(make(), fill_the_cache) == expected


@pytest.mark.parametrize("make", CONSTRAINTS)
def test_eviction_by_another_thread_changes_no_mask(make):
    expected, done, interval = masks(make()), threading.Event(), sys.getswitchinterval()

    def evict():
        while not done.wait(0.002):
            cache.evict()
            VOCAB.scanner.evict()

    evictor = threading.Thread(target=evict)
    sys.setswitchinterval(1e-5)
    evictor.start()
    try:
        assert masks(make()) == expected
    finally:
        done.set()
        evictor.join()
        sys.setswitchinterval(interval)


def test_making_an_evicted_lexeme_again_does_not_restart_the_count():
    cache.evict()
    begin_call()
    spend(CALL_WORK - 1)
    with pytest.raises(hr.LimitError, match="CALL_WORK"):
        Policy(True, FLEXIBLE, True, None).punctuation(1)
