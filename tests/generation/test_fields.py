import string

import pytest

import handrail as hr
from tests.generation.tables import scripted_model


def record(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


def generate(constraint, *scripts, **options):
    return scripted_model(*scripts, tokens=string.printable).generate("", constraint, **options)


def test_every_value_has_a_pointer_and_the_models_own_confidence():
    start = ['{"', "a/b", '":', "[", "1", ",", '{"', "é", '":"']
    result = generate(
        hr.json_schema(True), (0.75, [*start, "x", '"}', "]}"]), (0.25, [*start, "y", '"}', "]}"])
    )
    assert {
        pointer: (field.text, round(field.confidence, 2)) for pointer, field in result.fields.items()
    } == {
        "/a~1b/0": ("1", 1),
        "/a~1b/1/é": ('"x"', 0.75),
    }


@pytest.mark.parametrize(
    ("schema", "wanted", "allowed"),
    [
        (record(n={"type": "integer"}), ['{"', "n", '":', "4", ".", "5", "}"], ['{"', "n", '":', "4", "}"]),
        (record(n={"enum": ["x"]}), ['{"', "n", '":"', "y", '"}'], ['{"', "n", '":"', "x", '"}']),
        (record(n={"enum": ["x"]}), ['{"', "n", '":"', "x", "yz", '"}'], ['{"', "n", '":"', "x", '"}']),
        (record(n={"type": "string"}), ['{"', "n", '":', "null", "}"], ['{"', "n", '":', '"', "x", '"}']),
    ],
)
def test_min_mass_abstains_from_a_forced_value(schema, wanted, allowed):
    scripts = [(1, wanted), (0.01, allowed)]
    assert generate(hr.json_schema(schema), *scripts).text == "".join(allowed)
    result = generate(hr.json_schema(schema), *scripts, min_mass=0.1)
    assert (result.finish_reason, result.text, result.value) == ("abstained", "", None)
    assert result.abstention.startswith("/n = ") and "wanted" in result.abstention


@pytest.mark.parametrize(
    "wanted",
    [
        ["Sure", '{"', "n", '":', "4", "}"],
        ['{"', "count", '":', "4", "}"],
        ['{"', "n", '":', '"', "4", '"}'],
        ['{"', "n", '":', "4", ",", '"'],
        ['{"', "n", '":', "4", "}", "Thanks"],
    ],
)
def test_min_mass_does_not_judge_punctuation_or_keys(wanted):
    schema = hr.json_schema(record(n={"type": "integer"}))
    result = generate(schema, (1, wanted), (0.01, ['{"', "n", '":', "4", "}"]), min_mass=0.5)
    assert result.value == {"n": 4}
    assert result.allowed_mass < 0.02


def test_plain_text_is_one_value_and_a_stream_shows_none_of_it_after_an_abstention():
    model = scripted_model((1, ["maybe"]), (0.01, ["no", ",", " sorry"]))
    stream = model.stream("", hr.choice(["no"]), min_mass=0.5)
    assert list(stream) == []
    assert "'maybe'" in stream.result.abstention
    assert model.generate("", hr.choice(["no"]), min_mass=0.005).text == "no"
