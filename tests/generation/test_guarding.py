"""Nothing in a result may give away what a guard kept back."""

import json
import pickle
import string

import pytest

import handrail as hr
from handrail.generation.explanation import Explanation
from tests.generation.tables import scripted_model, table_model

SCRIPT = ['"', "my", " ", "hunter2", '"']


def guard(action):
    return hr.Guard([hr.Rule(name="password", regex=r"hunter\d", action=action)])


def model():
    return scripted_model((1, SCRIPT), (0.1, ['"', "my", " ", "cat", '"']), tokens=string.printable)


def assert_hidden(result):
    assert b"hunter2" not in pickle.dumps(result)
    assert "hunter2" not in json.dumps(Explanation(result).to_json())


@pytest.mark.parametrize("method", ["masked", "exact", "smc"])
@pytest.mark.parametrize("action", ["redact", "prevent", "replace"])
def test_removed_text_is_nowhere_in_any_sample(action, method):
    schema = hr.json_schema({"type": "string"})
    results = model().sample("", schema, n=4, method=method, seed=0, max_tokens=12, guard=guard(action))
    for result in results:
        if result.text != '"my cat"' or action == "prevent":
            assert_hidden(result)
    expected = {"redact": "my [REDACTED]", "prevent": "my cat", "replace": None}[action]
    assert expected in [result.value for result in results]


def test_a_reply_that_passes_keeps_its_trace():
    result = scripted_model((1, ["fine"])).generate("", guard=guard("redact"))
    assert (result.verdict.passed, result.steps[0].text) == (True, "fine")


def test_a_stop_string_does_not_carry_text_past_the_guard():
    result = model().generate("", stop="2", guard=guard("redact"))
    assert result.text == '"my hunter'
    assert_hidden(result)


def test_an_abstention_does_not_quote_the_reply():
    result = model().generate("", hr.choice(['"my hunter2!']), min_mass=0.5, guard=guard("redact"))
    assert result.finish_reason == "abstained"
    assert_hidden(result)


def test_a_dead_end_does_not_quote_the_reply():
    stuck = table_model({"": {"hunter2": 1}, "hunter2": {"!": 1}}, tokens=string.printable)
    with pytest.raises(hr.DeadEndError) as raised:
        list(stuck.stream("", hr.regex(r"\w+\?"), guard=guard("redact")))
    assert "hunter2" not in str(raised.value) and raised.value.__context__ is None
