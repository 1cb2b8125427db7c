import json

import pytest

import handrail as hr
from tests.constraints.tools.walks import clock, hermes, weather


def past(name, arguments):
    return {"id": "1", "type": "function", "function": {"name": name, "arguments": arguments}}


def test_tools_past_calls_and_results_become_plain_messages():
    system, user, assistant, results = hr.tool_calls([weather, clock]).prompt(
        [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Oslo?"},
            {
                "role": "assistant",
                "content": None,
                "tool_calls": [past("weather", '{"city":"Oslo"}'), past("clock", "")],
            },
            {"role": "tool", "tool_call_id": "1", "content": "rain"},
            {"role": "tool", "tool_call_id": "2", "content": "noon"},
        ]
    )
    lines = system["content"].splitlines()
    described = json.loads(lines[3])
    assert lines[0] == "Be brief."
    assert (described["description"], described["parameters"]["required"]) == ("The forecast.", ["city"])
    assert user == {"role": "user", "content": "Oslo?"}
    assert assistant["content"] == hermes("weather", '{"city": "Oslo"}') + "\n" + hermes("clock", "{}")
    assert results["role"] == "user"
    assert results["content"].count("<tool_response>") == 2


def test_only_the_tools_on_offer_are_described():
    assert "weather" not in hr.tool_calls([weather, clock], tool_choice="clock").prompt("Hi")[0]["content"]
    assert hr.tool_calls([weather], tool_choice="none").prompt("Hi") == [{"role": "user", "content": "Hi"}]


@pytest.mark.parametrize("call", [past("clock", "{"), past("clock", "[1]"), {}, "clock"])
def test_a_bad_past_call_is_refused(call):
    with pytest.raises(hr.HandrailError, match="past tool call"):
        hr.tool_calls([clock]).prompt([{"role": "assistant", "tool_calls": [call]}])
