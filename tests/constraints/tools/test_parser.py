import json

import pytest

import handrail as hr
from handrail.constraints.tools import FORMATS, Reply, ToolCall
from handrail.constraints.tools.prompts import render_calls


def weather(city: str, days: int = 1):
    """The forecast."""


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("choice", ["auto", "required", "weather"])
def test_a_rendered_call_is_read_back(name, choice):
    arguments = {"city": 'a "}\\ <tool_call>', "days": 2}
    constraint = hr.tool_calls([weather], name, choice)
    text = render_calls(FORMATS[name], [("weather", arguments)])
    assert constraint.parse(text) == Reply("", [ToolCall("weather", arguments)])
    for chosen in (constraint, constraint | hr.json_schema({"type": "object"})):
        parser = chosen.parser()
        deltas = [delta for char in text for delta in parser.feed(char)] + parser.finish()
        assert deltas[0] == ("name", "weather", 0)
        assert json.loads("".join(delta.text for delta in deltas[1:])) == arguments
