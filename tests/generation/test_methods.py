"""Each method against the enumerated truth about small random models."""

import re

import pytest

import handrail as hr
from handrail.errors import WorkLimitError
from handrail.generation import search_tree
from handrail.generation.model import Model
from handrail.generation.table import END, TableBackend
from tests.generation.tables import (
    assert_drawn_from,
    by_text,
    conditional,
    distance,
    masked_paths,
    paths,
    random_table,
    table_model,
)

TEXTS = ["a", "abc", "abca", "bcb", "cab", "cc"]
PATTERN = "|".join(TEXTS)
# Masking walks into "a", where the model then wants something that is not allowed.
TRAP = {"": {"a": 0.9, "b": 0.1}, "a": {"x": 0.01, "y": 0.99}, "b": {"x": 1}}


@pytest.fixture(params=[128, 2], ids=["all branches listed", "most branches lumped"])
def branches(request, monkeypatch):
    monkeypatch.setattr(search_tree, "_BRANCHES", request.param)


@pytest.mark.parametrize("seed", range(2))
def test_drafted_sampling_matches_per_step_masking(seed):
    tokens, table = random_table(seed)
    results = Model(TableBackend(tokens, table)).sample(
        "", hr.choice(TEXTS), n=500, method="masked", seed=seed
    )
    assert_drawn_from(results, by_text(masked_paths(table, TEXTS)))


@pytest.mark.parametrize(
    ("seed", "pattern", "temperature"), [(0, PATTERN, 1), (1, "[ab]*c", 1), (2, PATTERN, 2)]
)
def test_exact_matches_the_conditional(branches, seed, pattern, temperature):
    tokens, table = random_table(seed)
    model = Model(TableBackend(tokens, table))
    results = model.sample("", hr.regex(pattern), n=3000, temperature=temperature, seed=seed)
    assert_drawn_from(results, conditional(table, pattern, temperature)[0])


def test_the_very_first_exact_sample_is_exact_too():
    tokens, table = random_table(3)
    model, constraint = Model(TableBackend(tokens, table)), hr.regex(PATTERN)
    results = [model.generate("", constraint, method="exact", seed=seed, draft=False) for seed in range(400)]
    assert_drawn_from(results, conditional(table, PATTERN)[0])


def test_exact_raises_at_its_work_limit():
    with pytest.raises(WorkLimitError, match="work_limit"):
        Model(TableBackend(*random_table(0))).sample("", hr.regex("[a-c]{4}"), n=50, work_limit=2)


@pytest.mark.parametrize("seed", range(3))
def test_smc_converges(branches, seed):
    tokens, table = random_table(seed)
    truth, valid = conditional(table, PATTERN)
    model = Model(TableBackend(tokens, table))
    results = model.sample("", hr.choice(TEXTS), n=300, method="smc", particles=5000, seed=seed)
    estimate = results[0].estimate
    assert distance(estimate.probabilities, truth) < 0.01
    assert estimate.valid_probability == pytest.approx(valid, rel=0.02)
    valid_paths = {tokens: share / valid for tokens, share in paths(table) if "".join(tokens) in TEXTS}
    masked = dict(masked_paths(table, TEXTS))
    assert estimate.masking_distance == pytest.approx(distance(valid_paths, masked), abs=0.01)
    assert_drawn_from(results, truth)


def test_smc_estimates_the_valid_probability_without_bias_from_few_particles():
    tokens, table = random_table(4)
    model, constraint = Model(TableBackend(tokens, table)), hr.regex("[ab]+c?")
    runs = [model.generate("", constraint, method="smc", particles=3, seed=seed) for seed in range(200)]
    mean = sum(run.estimate.valid_probability for run in runs) / len(runs)
    assert mean == pytest.approx(conditional(table, "[ab]+c?")[1], rel=0.1)


def test_the_effective_sample_size_falls_where_the_weights_spread():
    result = table_model(TRAP).generate("", hr.regex("[ab]x"), method="smc", particles=100, seed=0)
    assert result.estimate.effective_sample_size == pytest.approx(100 * 0.109**2 / (0.9e-4 + 0.1), rel=1e-3)


def test_best_finds_the_optimum_where_greedy_does_not():
    model, constraint = table_model(TRAP), hr.regex("[ab]x")
    assert model.generate("", constraint).text == "ax"
    result = model.generate("", constraint, method="best")
    assert (result.text, result.is_proved_best) == ("bx", True)
    result = model.generate("", constraint, method="best", work_limit=3, draft=False)
    assert (result.text, result.is_proved_best) == ("ax", False)


@pytest.mark.parametrize("seed", range(15))
def test_best_agrees_with_enumeration(branches, seed):
    tokens, table = random_table(seed)
    result = Model(TableBackend(tokens, table)).generate("", hr.regex("[a-c]{2,3}[bc]"), method="best")
    valid = {path: share for path, share in paths(table) if re.fullmatch("[a-c]{2,3}[bc]", "".join(path))}
    assert tuple(step.text for step in result.steps) == (*max(valid, key=valid.get), END)
    assert result.is_proved_best


@pytest.mark.parametrize("method", ["masked", "exact", "smc", "best"])
def test_no_method_makes_up_an_output_that_the_model_cannot_write(method):
    with pytest.raises(hr.DeadEndError):
        table_model(TRAP).generate("", hr.regex("[ab]xx"), method=method)


def test_classify_scores_whole_labels_that_share_a_prefix():
    model = table_model({"": {"no": 0.6, "yes": 0.2, "?": 0.2}, "no": {"ne": 0.75, END: 0.25}})
    result = model.classify("", ["yes", "no", "none"])
    assert result.probabilities == pytest.approx({"yes": 0.25, "no": 0.1875, "none": 0.5625})
    assert (result.label, result.allowed_mass, model.backend.passes) == ("none", pytest.approx(0.8), 1)
    assert model.classify(["one", "two"], ["yes", "no", "none"]) == [result, result]
    unsure = model.classify("", ["yes", "no"], min_mass=0.5)
    assert unsure.label is None and "35%" in unsure.abstention


@pytest.mark.parametrize("labels", [[], "yes", ["yes", ""], [1]])
def test_classify_refuses_bad_labels(labels):
    with pytest.raises(hr.HandrailError, match="labels"):
        table_model(TRAP).classify("", labels)
