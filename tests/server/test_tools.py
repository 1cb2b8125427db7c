import json

import openai
import pydantic
import pytest

from handrail.constraints.tools import FORMATS
from handrail.constraints.tools.prompts import render_calls
from handrail.generation.model import Model
from tests.server.parrot import Parrot
from tests.server.running import serving, user, with_schema


class Weather(pydantic.BaseModel):
    city: str


TOOLS = [openai.pydantic_function_tool(Weather), {"type": "function", "function": {"name": "now"}}]
PARIS = '<tool_call>\n{"name": "Weather", "arguments": {"city": "Paris"}}\n</tool_call>'
NOW = '<tool_call>\n{"name": "now", "arguments": {}}\n</tool_call>'


def calls(choice):
    return [
        (call.function.name, json.loads(call.function.arguments)) for call in choice.message.tool_calls or []
    ]


def ask(server, script, stream=False, **fields):
    return server.reply(script, stream=stream, tools=TOOLS, seed=0, max_tokens=200, **fields).choices[0]


def test_auto_may_answer_or_call(server, stream):
    choice = ask(server, "It is sunny.", stream)
    assert (choice.message.content, calls(choice), choice.finish_reason) == ("It is sunny.", [], "stop")
    choice = ask(server, f"Let me look.\n{PARIS}\n{NOW}", stream)
    assert (choice.message.content, choice.finish_reason) == ("Let me look.", "tool_calls")
    assert calls(choice) == [("Weather", {"city": "Paris"}), ("now", {})]
    assert len({call.id for call in choice.message.tool_calls}) == 2


def test_required_must_call(server, stream):
    choice = ask(server, "It is sunny.", stream, tool_choice="required")
    assert choice.message.content is None
    assert calls(choice)


@pytest.mark.parametrize(
    "tool_choice",
    [TOOLS[1], {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [TOOLS[1]]}}],
)
def test_a_named_tool_is_the_one_called(server, stream, tool_choice):
    assert calls(ask(server, PARIS, stream, tool_choice=tool_choice)) == [("now", {})]


def test_none_cannot_call(server, stream):
    choice = ask(server, PARIS, stream, tool_choice="none")
    assert calls(choice) == []
    assert "<tool_call>" not in choice.message.content


def test_parallel_calls_can_be_turned_off(server):
    assert calls(ask(server, f"{PARIS}\n{NOW}", parallel_tool_calls=False)) == [
        ("Weather", {"city": "Paris"})
    ]


def test_a_response_format_applies_when_no_tool_is_called(server, stream):
    response_format = with_schema({"enum": ["sun", "rain"]})
    assert ask(server, '"sunny"', stream, response_format=response_format).message.content == '"sun"'
    assert calls(ask(server, NOW, stream, response_format=response_format)) == [("now", {})]
    assert calls(ask(server, '"sun"', stream, response_format=response_format, tool_choice="required"))


def test_parse_gives_typed_arguments(server):
    completion = server.client.chat.completions.parse(model="parrot", messages=user(PARIS), tools=TOOLS[:1])
    assert completion.choices[0].message.tool_calls[0].function.parsed_arguments == Weather(city="Paris")


def converse(server, script):
    """Makes a call, sends its result back as the client's examples do, and gives the answer."""
    messages = user(script)
    message = ask(server, messages).message
    result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "21 degrees"}
    return ask(server, [*messages, message, result]).message.content


def test_a_template_that_knows_nothing_of_tools_is_told_in_words(server):
    assert converse(server, f"{PARIS}||Warm.") == "Warm."
    system, _, call, result = server.backend.prompts[-1]
    assert '"name": "Weather"' in system["content"]
    assert call == {"role": "assistant", "content": PARIS}
    assert result["role"] == "user"
    assert "21 degrees" in result["content"]


class NativeParrot(Parrot):
    """Its template shows tools, and writes past calls in one format."""

    def __init__(self, form):
        super().__init__()
        self.form = form

    def encode_chat(self, messages, tools):
        self.tools = tools
        past = [call["function"] for message in messages for call in message.get("tool_calls", [])]
        if past and past[0]["name"] == "probe":
            return self.encode(json.dumps(tools) + render_calls(self.form, [tuple(past[0].values())]))
        return super().encode_chat(messages, tools)


@pytest.mark.parametrize("name", ["llama3", "mistral-v3"])
def test_a_template_that_knows_tools_is_given_them_and_sets_the_format(name):
    backend = NativeParrot(FORMATS[name])
    with serving(Model(backend)) as server:
        script = render_calls(backend.form, [("Weather", {"city": "Paris"})])
        assert converse(server, f"{script}||Warm.") == "Warm."
    _, call, result = backend.prompts[-1]
    assert call["tool_calls"][0]["function"] == {"name": "Weather", "arguments": {"city": "Paris"}}
    assert call["tool_calls"][0]["id"] == result["tool_call_id"]
    assert [tool["function"]["name"] for tool in backend.tools] == ["Weather", "now"]


@pytest.mark.parametrize(
    "fields",
    [
        {"tool_choice": {"type": "function", "function": {"name": "other"}}},
        {"tool_choice": {"type": "allowed_tools"}},
        {"tools": [{"type": "custom", "custom": {"name": "a"}}]},
        {"tools": [{"type": "function", "function": {"name": "a", "parameters": {"type": "thing"}}}]},
        {"messages": [*user("hi"), {"role": "assistant", "tool_calls": [{"id": "a"}]}]},
        {"messages": [*user("hi"), {"role": "assistant", "tool_calls": 3}]},
    ],
)
def test_bad_tools_are_a_400(server, fields):
    assert server.post("hi", **{"tools": TOOLS} | fields).status_code == 400
