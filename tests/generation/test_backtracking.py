import json
import re
import string

import pytest

import handrail as hr
from handrail.generation.model import Model
from handrail.generation.options import Options
from handrail.generation.table import END, TableBackend
from tests.generation.tables import assert_drawn_from, random_table, scripted_model, table_model

REFUND = {
    "": {"A": 1},
    "A": {" ref": 0.7, " credit": 0.3},
    "A ref": {"und": 0.99, "urbishment": 0.01},
    "A refund": {".": 0.6, END: 0.39, "able": 0.01},
}


@pytest.mark.parametrize("match", ["word", "prefix", "substring"])
def test_a_ban_backs_up_to_before_the_word(match):
    stream = table_model(REFUND).stream("", hr.ban("refund", match=match))
    assert "".join(stream) == stream.result.text == "A credit"


def test_the_step_chosen_again_shows_what_the_ban_took_away():
    result = table_model(REFUND).generate("", hr.ban("refund"))
    clean = 0.3 + 0.7 * 0.01 + 0.7 * 0.99 * 0.01  # credit, refurbishment, refundable
    assert [step.allowed_mass for step in result.steps] == pytest.approx([1, clean, 1], rel=1e-5)
    step = result.steps[1]
    assert (step.banned_choice.text, step.banned_choice.raw_probability) == (" ref", pytest.approx(0.7))
    assert step.masked_probability == pytest.approx(0.3 / clean, rel=1e-5)
    assert sum(each.masked_probability for each in step.candidates) == pytest.approx(1)
    assert (result.fields[""].allowed_mass, result.fields[""].wanted) == (step.allowed_mass, " ref")


def test_a_word_steered_round_can_make_the_model_abstain():
    assert table_model(REFUND).generate("", hr.ban("refund"), min_mass=0.5).finish_reason == "abstained"


def test_a_token_taken_again_does_not_lose_its_probability_twice():
    model = table_model({"": {"ref": 1}, "ref": {"und": 0.6, "it": 0.4}})
    result = model.generate("", hr.ban("refund"))
    assert (result.text, result.allowed_mass) == ("refit", pytest.approx(0.4))
    assert [step.banned_choice and step.banned_choice.text for step in result.steps] == [None, "und", None]


def test_streamed_steps_show_what_the_ban_took_away():
    model, heard = table_model(REFUND), []
    batcher = model.batcher()
    batcher.submit(
        model.job("", hr.ban("refund"), Options(), on_delta=lambda delta: heard.extend(delta.steps))
    )
    while batcher.step():
        pass
    assert heard[1].banned_choice.text == " ref"


def test_sampling_under_a_ban_gives_rare_words_no_more_than_their_share():
    results = table_model(REFUND).sample("", hr.ban("refund"), n=400, method="masked", seed=0)
    weights = {"A credit": 0.3, "A refurbishment": 0.007, "A refundable": 0.00693}
    assert_drawn_from(results, {text: weight / sum(weights.values()) for text, weight in weights.items()})


def test_an_innocent_word_with_the_same_start_is_left_alone():
    model = table_model(REFUND | {"A refund": {"able": 0.6, ".": 0.4}})
    assert model.generate("", hr.ban("refund")).text == "A refundable"


def test_a_ban_backs_up_inside_a_json_string():
    model = scripted_model(
        (0.7, ['"', "ref", "und", '"']), (0.3, ['"', "credit", '"']), tokens=string.printable
    )
    assert model.generate("", hr.json_schema({"type": "string"}) & hr.ban("refund")).value == "credit"


def test_a_dead_end_is_left_by_the_next_best_way():
    model = table_model(
        {"": {"a": 0.9, "b": 0.1}, "a": {"x": 1}, "ax": {"y": 1}, "b": {"x": 1}, "bx": {"z": 1}}
    )
    result = model.generate("", hr.regex("[ab]xz"))
    assert result.text == "bxz"
    assert (result.allowed_mass, result.steps[0].banned_choice.text) == (pytest.approx(0.1), "a")


def test_a_stream_that_would_have_to_take_text_back_raises_with_the_text_so_far():
    model = table_model({"": {"a": 0.9, "b": 0.1}, "a": {"y": 1}, "b": {"x": 1}})
    with pytest.raises(hr.DeadEndError, match="after 'a', expected .*x"):
        list(model.stream("", hr.regex("[ab]x")))


def test_a_repeated_object_is_undone_even_in_a_stream():
    item = ["{", '"a"', ":", "true", "}"]
    model = scripted_model((1, ["[", *item, ",", *item, "]"]), tokens=[*string.printable, "false"])
    items = {"properties": {"a": {"type": "boolean"}}, "required": ["a"], "additionalProperties": False}
    schema = {
        "type": "array",
        "items": {"type": "object", **items},
        "minItems": 2,
        "maxItems": 2,
        "uniqueItems": True,
    }
    assert json.loads("".join(model.stream("", hr.json_schema(schema)))) == [{"a": True}, {"a": False}]


def test_a_ban_is_not_dodged_by_dropping_the_space():
    model = table_model(REFUND | {"A": {" refund": 0.9, "refund": 0.06, " credit": 0.04}})
    assert model.generate("", hr.ban("refund")).text == "A credit"


@pytest.mark.parametrize("seed", range(12))
def test_backing_up_gives_the_same_clean_text_streamed_or_not(seed):
    tokens, table = random_table(seed, ("a", "b", "é", " ", " a", "b ", "ab"), longest=200)
    model = Model(TableBackend(tokens, lambda text: table(text) | {END: 1e-3}))
    ban = hr.ban(["ab", "b a", "é"])
    options = {"temperature": seed % 2, "seed": seed, "max_tokens": 40, "stop": "bbaé"}
    result = model.generate("", ban, draft=False, **options)
    assert "".join(model.stream("", ban, **options)) == result.text
    assert not re.search(r"\b(ab|b a|é)\b", result.text)
