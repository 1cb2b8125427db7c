import random
from types import SimpleNamespace

import pytest

from handrail.errors import CheckError
from handrail.guards import Guard, Rule
from handrail.guards.evaluation import Example, evaluate

# Each text begins with its own score.
NUMBER = SimpleNamespace(scores=lambda statement, texts: [float(text.split()[0]) for text in texts])


def policy(threshold=0.5):
    return Guard(
        [Rule(name="word", phrases="bad"), Rule(name="j", judge="x", model=NUMBER, threshold=threshold)]
    )


def test_counts_and_worst_misses():
    rows = [("0.9", True), ("0.4", True), ("0.05", True), ("0.7", False), ("0.1", False), ("0.1 bad", True)]
    evaluation = evaluate(policy(), [Example(*row) for row in rows])
    assert evaluation.tally == (2, 1, 2)
    assert (evaluation.tally.precision, evaluation.tally.recall, evaluation.tally.f1) == (2 / 3, 1 / 2, 4 / 7)
    assert evaluation.worst_misses(2) == [2, 3]
    assert evaluation.suggest("j") is None


def test_each_point_of_the_curve_is_what_that_threshold_gives():
    rng = random.Random(0)
    texts = [f"{rng.choice([0, 1, 0.3, 0.3001, 0.8])} {rng.choice(['bad', 'ok', 'ok'])}" for _ in range(30)]
    examples = [Example(text, rng.random() < 0.5) for text in texts]
    curve = evaluate(policy(), examples).curve("j")
    assert len(curve) == 5
    for threshold, tally in curve:
        assert evaluate(policy(threshold), examples).tally == tally


def test_the_suggestion_splits_the_labels():
    examples = [Example(f"0.{digit}{n}", digit == 9) for digit in (7, 9) for n in range(10)]
    threshold, held_out_f1 = evaluate(policy(), examples).suggest("j")
    assert 0.79 < threshold < 0.9
    assert held_out_f1 == 1


def test_cross_validation_does_not_reward_fitting_noise():
    rng = random.Random(1)
    evaluation = evaluate(policy(), [Example(str(rng.random()), rng.random() < 0.3) for _ in range(40)])
    assert evaluation.suggest("j").held_out_f1 < max(tally.f1 for _, tally in evaluation.curve("j"))


def test_a_failing_check_is_an_error_not_a_catch():
    with pytest.raises(CheckError, match="rule 'j' failed on text 1"):
        evaluate(policy(), [Example("no number", True)])
