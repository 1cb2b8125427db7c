import random

import numpy as np
import pytest

import handrail as hr
from handrail.hosts.tracking import BatchTracker

END, PAD, A, B, C = range(5)
VOCABULARY = hr.Vocabulary([b"<end>", b"<pad>", b"a", b"b", b"c"], eos_ids=[END], special_ids=[END, PAD])


def track(*patterns, max_tokens=None):
    return BatchTracker([hr.regex(pattern) for pattern in patterns], VOCABULARY, max_tokens, [PAD])


def allowed(tracker, *rows, width=7):
    scores, masked = np.zeros((2, len(rows), width), np.float32)
    tracker.mask(np.array(rows), scores, masked)
    return [np.flatnonzero(np.isfinite(row)).tolist() for row in masked]


def test_any_walk_of_reorders_rewinds_and_new_prompts_agrees_with_fresh_matchers():
    constraint = hr.regex("(ab|bc?|cca)*")
    tracker = BatchTracker([constraint], VOCABULARY, None)
    chance = random.Random(0)

    def oracle(output):
        matcher = constraint.matcher(VOCABULARY)
        assert all(map(matcher.advance, output))
        return [token_id for token_id in range(VOCABULARY.size) if matcher.fork().advance(token_id)]

    for step in range(400):
        if step % 20 == 0:
            prompt, outputs = [PAD, *chance.choices([A, B, C], k=step % 7), END], [[]] * 3
        else:
            kept = chance.randint(0, len(outputs[0])) if chance.random() < 0.2 else None
            parents = [chance.choice(outputs)[:kept] for _ in outputs]
            outputs = [[*parent, chance.choice(sorted(set(oracle(parent)) - {END}))] for parent in parents]
        assert allowed(tracker, *(prompt + output for output in outputs)) == list(map(oracle, outputs))


def test_equal_prompts_keep_their_own_constraints_when_beams_swap():
    tracker = track("[ab]a", "[ab]b|ac")
    allowed(tracker, [C], [C], [C], [C])
    allowed(tracker, [C, A], [C, B], [C, A], [C, B])
    assert allowed(tracker, [C, B, A], [C, A, A], [C, B, B], [C, A, C]) == [[END]] * 4


def test_a_row_that_is_over_or_padded_allows_the_end_even_if_the_host_banned_it():
    tracker = track("a", "bbb", "ccc")
    rows = np.array([[A, A, END, PAD], [B, B, PAD, PAD], [C, C, C, C]])
    for length in (1, 2, 3):
        allowed(tracker, *rows[:, :length], width=5)
    scores, masked = np.zeros((2, 3, 5), np.float32)
    scores[:2, END] = -np.inf
    tracker.mask(rows, scores, masked)
    assert np.argwhere(np.isfinite(masked)).tolist() == [[0, END], [1, END], [2, END]]


def test_a_banned_token_is_an_error_unless_another_beam_lives():
    beams, batch = track("aa"), track("aa")
    allowed(beams, [C], [C])
    assert allowed(beams, [C, A], [C, B]) == [[A], [END]]
    allowed(batch, [C], [B])
    with pytest.raises(hr.DeadEndError, match="row 1 took token 3"):
        allowed(batch, [C, A], [B, B])


def test_a_prompt_that_extends_the_last_one_starts_afresh():
    tracker = track("ab")
    for prompt in ([C], [C, C], [C, C, A, B, END, C], [C]):
        assert [allowed(tracker, prompt + output) for output in ([], [A], [A, B])] == [[[A]], [[B]], [[END]]]
    tracker.reset()
    assert allowed(tracker, [C, A]) == [[A]]


def test_the_budget_is_passed_on():
    tracker = track("a*b", max_tokens=3)
    assert [allowed(tracker, row) for row in ([C], [C, A])] == [[[A, B]], [[B]]]


def test_a_batch_that_does_not_fit_is_refused():
    with pytest.raises(hr.HandrailError, match="2 constraints do not fit a batch of 3"):
        allowed(track("a", "b"), [A], [A], [A])
    tracker = track("a")
    allowed(tracker, [A])
    with pytest.raises(hr.HandrailError, match="assistant model"):
        allowed(tracker, [B], width=9)
