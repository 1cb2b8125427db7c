import pickle
import string
from concurrent.futures import ThreadPoolExecutor

import pytest

import handrail as hr
from handrail.errors import BudgetError, ModelError, RequestError
from handrail.generation.model import Model
from handrail.generation.table import END, TableBackend
from tests.generation.tables import assert_drawn_from, random_table, scripted_model, table_model

FIVE = {"": {"a": 0.40, "b": 0.30, "c": 0.15, "d": 0.10, "e": 0.05}}
BDE = hr.choice(["b", "d", "e"])


def rambler():
    """Would write "x" for ever."""
    row = dict.fromkeys(string.printable, 1e-4) | {"x": 1, END: 1e-5}
    return Model(TableBackend(list(string.printable), lambda text: row))


def test_a_step_records_what_the_mask_did():
    result = table_model(FIVE).generate("", BDE)
    step, end = result.steps
    assert (result.text, result.value, result.finish_reason) == ("b", "b", "stop")
    assert (step.raw_probability, step.masked_probability) == pytest.approx((0.3, 2 / 3), rel=1e-5)
    assert step.allowed_mass == result.allowed_mass == pytest.approx(0.45)
    assert (step.banned_choice.text, step.banned_choice.masked_probability) == ("a", 0)
    assert end.is_end and end.banned_choice is None
    assert result.weakest_steps(1) == [step]
    assert pickle.loads(pickle.dumps(result)) == result


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"b": 6 / 9, "d": 2 / 9, "e": 1 / 9}),
        ({"temperature": 0.5}, {"b": 36 / 41, "d": 4 / 41, "e": 1 / 41}),
        ({"top_k": 1}, {"b": 1}),
        ({"top_k": 2}, {"b": 0.75, "d": 0.25}),
        ({"top_p": 0.8}, {"b": 0.75, "d": 0.25}),
        ({"top_p": 0}, {"b": 1}),
        ({"min_p": 0.3}, {"b": 0.75, "d": 0.25}),
        ({"logit_bias": {1: 100, 2: -100}}, {"d": 2 / 3, "e": 1 / 3}),
    ],
)
def test_the_mask_goes_in_before_every_sampling_option(options, expected):
    assert_drawn_from(table_model(FIVE).sample("", BDE, n=400, method="masked", seed=0, **options), expected)


def test_a_seed_gives_the_same_output_alone_streamed_in_a_batch_and_in_threads():
    model = Model(TableBackend(*random_table(0, longest=12)))
    constraints = [hr.regex("[ab]{3,9}"), None, hr.regex("c+a[a-c]{2}")] * 2
    options = {"temperature": 1, "seed": 7}
    alone = [model.generate("hi", constraint, **options) for constraint in constraints]
    assert model.generate(["hi"] * 6, constraints, **options) == alone
    assert ["".join(model.stream("hi", each, **options)) for each in constraints] == [
        each.text for each in alone
    ]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda each: model.generate("hi", each, **options), constraints)) == alone
    assert (
        len({model.generate("hi", constraints[0], temperature=1, seed=seed).text for seed in range(-4, 4)})
        > 2
    )


@pytest.mark.parametrize("method", ["masked", "smc", "best"])
def test_output_is_complete_within_the_budget_and_says_so(method):
    result = rambler().generate("", hr.regex(r"\(x+\)"), max_tokens=6, method=method, seed=0)
    assert result.text.endswith("x)") and len(result.steps) <= 6
    assert result.finish_reason == "length" or len(result.steps) < 6


def test_a_budget_that_is_just_enough_has_changed_nothing():
    result = scripted_model((1, ["a", "b"])).generate("", hr.regex("[ab]+"), max_tokens=3)
    assert (result.text, result.finish_reason) == ("ab", "stop")


def test_free_text_is_cut_at_the_limit():
    result = rambler().generate("", max_tokens=3)
    assert (result.text, result.finish_reason, result.output_tokens) == ("xxx", "length", 3)


def test_a_budget_that_nothing_fits_is_refused_before_the_model_runs():
    model = rambler()
    with pytest.raises(BudgetError) as raised:
        model.generate("", hr.regex("x{9}"), max_tokens=4)
    assert model.backend.passes == 0
    assert model.generate("", hr.regex("x{9}"), max_tokens=raised.value.needed).text == "x" * 9


def test_the_context_window_is_a_budget_too():
    model = rambler()
    model.backend.context_length = 6
    result = model.generate("", hr.regex("x+!"))
    assert (result.text, result.finish_reason) == ("xxx!", "length")
    with pytest.raises(BudgetError, match="context window"):
        model.generate("", hr.regex("x{9}"))
    model.backend.context_length = 1
    with pytest.raises(RequestError, match="context window"):
        model.generate("")


@pytest.mark.parametrize(
    ("stop", "constraint", "expected"),
    [
        ("o, w", None, "hell"),
        (["world", "l"], None, "he"),
        ("nowhere", None, "hello, world"),
        ("l", hr.regex("hello.*"), "hello, wor"),  # not where the text would be left invalid
    ],
)
def test_stop_strings_never_reach_a_stream(stop, constraint, expected):
    stream = scripted_model((1, ["hel", "lo", ",", " wor", "ld"]), tokens=string.printable).stream(
        "", constraint, stop=stop
    )
    assert "".join(stream) == stream.result.text == expected
    assert stream.result.finish_reason == "stop"


def test_a_stream_runs_the_model_only_as_it_is_read():
    model = rambler()
    assert next(model.stream("", draft=False)) == "x"
    assert model.backend.passes == 1


@pytest.mark.parametrize(
    "options",
    [
        {"max_tokens": 0},
        {"max_tokens": None},
        {"max_tokens": 2.5},
        {"temperature": -1},
        {"temperature": float("nan")},
        {"top_p": 2},
        {"method": "beam"},
        {"top_k": 3, "method": "exact"},
        {"particles": 3},
        {"temperature": 1, "method": "best"},
        {"logit_bias": {99: 1}},
        {"logit_bias": {"1": 1}},
        {"stop": ""},
        {"n": 2},
        {"max_new_tokens": 3},
    ],
)
def test_a_bad_option_is_refused_by_name(options):
    with pytest.raises(RequestError, match=rf"\b{next(iter(options))}\b"):
        table_model(FIVE).generate("", BDE, **options)


@pytest.mark.parametrize(
    ("prompt", "constraint"),
    [(None, BDE), ([{"content": "hi"}], BDE), ("hi", {}), (["a", "b"], [BDE]), ("\ud800", BDE)],
)
def test_a_bad_prompt_or_constraint_is_refused(prompt, constraint):
    with pytest.raises(RequestError):
        table_model(FIVE).generate(prompt, constraint)


def test_a_score_that_is_not_a_number_is_an_error():
    with pytest.raises(ModelError, match="NaN"):
        table_model({"": {"a": float("nan"), "b": 1}}).generate("", hr.choice(["b"]))
