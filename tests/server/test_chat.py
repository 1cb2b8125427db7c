"""The chat API, through the official client."""

import json
import math
import re
from typing import Literal

import jsonschema
import openai
import pydantic
import pytest

from tests.server.running import serving, user, with_schema

TEAM = {
    "type": "object",
    "properties": {"team": {"enum": ["billing", "legal"]}},
    "required": ["team"],
    "additionalProperties": False,
}
TAG = {"type": "structural_tag", "format": {"type": "const_string", "value": "fixed"}}


class Ticket(pydantic.BaseModel):
    team: Literal["billing", "legal"]
    urgent: bool


def content(completion):
    return completion.choices[0].message.content


def report(completion):
    return completion.handrail["choices"][0]


def test_models(server):
    assert [model.id for model in server.client.models.list()] == ["parrot"]
    assert server.client.models.retrieve("parrot").owned_by == "handrail"
    with pytest.raises(openai.NotFoundError):
        server.client.models.retrieve("a/b")
    with pytest.raises(openai.NotFoundError, match="only the model 'parrot'"):
        server.ask("hi", model="other")


def test_a_reply_is_valid_by_the_clients_own_types(server):
    completion = openai.types.chat.ChatCompletion.model_validate(server.post("héllo ☃", logprobs=True).json())
    assert (content(completion), completion.choices[0].finish_reason) == ("héllo ☃", "stop")
    usage = completion.usage
    assert (usage.prompt_tokens, usage.completion_tokens, usage.total_tokens) == (11, 11, 22)


def test_a_stream_is_valid_by_the_clients_own_types(server):
    response = server.post("héllo ☃", stream=True, stream_options={"include_usage": True})
    *events, done, rest = response.text.split("\n\n")
    assert (done, rest) == ("data: [DONE]", "")
    *chunks, usage = (openai.types.chat.ChatCompletionChunk.model_validate_json(each[6:]) for each in events)
    assert [chunk.choices[0].delta.content for chunk in chunks if chunk.choices[0].delta.content] == [
        *"héllo ☃"
    ]
    assert chunks[0].choices[0].delta.role == "assistant"
    assert [chunk.choices[0].finish_reason for chunk in chunks] == [None] * (len(chunks) - 1) + ["stop"]
    assert (usage.choices, usage.usage.completion_tokens) == ([], 11)


@pytest.mark.parametrize("name", ["max_tokens", "max_completion_tokens"])
def test_max_tokens(server, stream, name):
    choice = server.reply("abcdefgh", stream=stream, **{name: 3}).choices[0]
    assert (choice.message.content, choice.finish_reason) == ("abc", "length")


def test_stop(server, stream):
    choice = server.reply("one, two. three", stream=stream, stop=["three", ". "]).choices[0]
    assert (choice.message.content, choice.finish_reason) == ("one, two", "stop")


def test_n_and_seed(server, stream):
    def texts(seed):
        completion = server.reply("?" * 12, stream=stream, n=3, seed=seed)
        assert [choice.index for choice in completion.choices] == [0, 1, 2]
        return [choice.message.content for choice in completion.choices]

    assert texts(1) == texts(1) != texts(2)
    assert len(set(texts(1))) == 3


@pytest.mark.parametrize("fields", [{"temperature": 0}, {"logit_bias": {ord("b"): -100, ord("c"): -100}}])
def test_sampling_options(server, fields):
    assert content(server.ask("?" * 12, **fields)) == "a" * 12


def test_logprobs(server, stream):
    tokens = server.reply("?é", stream=stream, logprobs=True, top_logprobs=8).choices[0].logprobs.content
    assert bytes(byte for token in tokens for byte in token.bytes).decode()[1:] == "é"
    assert [token.logprob for token in tokens] == pytest.approx([math.log(1 / 3), 0, 0], abs=1e-4)
    assert len(tokens[0].top_logprobs) == 8
    assert {each.token for each in tokens[0].top_logprobs[:3]} == {*"abc"}


def test_json_schema(server, stream):
    text = content(server.reply('{"team": "lemon"}', stream=stream, response_format=with_schema(TEAM)))
    assert json.loads(text) == {"team": "legal"}


def test_json_object(server):
    text = content(server.ask("not JSON", response_format={"type": "json_object"}, max_tokens=30, seed=0))
    assert isinstance(json.loads(text), dict)


def test_parse(server):
    request = {
        "model": "parrot",
        "messages": user('{"team": "billing", "urgent": true}'),
        "response_format": Ticket,
    }
    expected = Ticket(team="billing", urgent=True)
    assert server.client.chat.completions.parse(**request).choices[0].message.parsed == expected
    with server.client.chat.completions.stream(**request) as events:
        assert events.get_final_completion().choices[0].message.parsed == expected


def test_json_is_closed_within_max_tokens(server):
    schema = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]}
    choice = server.ask('{"a": "~', response_format=with_schema(schema), max_tokens=16, seed=0).choices[0]
    jsonschema.validate(json.loads(choice.message.content), schema)
    assert choice.finish_reason == "length"


@pytest.mark.parametrize(
    ("fields", "pattern"),
    [
        ({"structured_outputs": {"regex": "[0-9]{3}"}}, "[0-9]{3}"),
        ({"structured_outputs": {"choice": ["yes", "no"]}}, "yes|no"),
        ({"structured_outputs": {"json": {"type": "boolean"}}}, r"\s*(true|false)\s*"),
        (
            {"structured_outputs": {"json": json.dumps(TEAM), "disable_any_whitespace": True}},
            r'{"team":"\S+"}',
        ),
        ({"structured_outputs": {"json_object": True}}, r"(?s)\s*{.*}\s*"),
        ({"structured_outputs": {"grammar": 'start: "(" start ")" | "x"'}}, r"\(*x\)*"),
        ({"structured_outputs": {"grammar": 'root ::= "a" | "b"'}}, "a|b"),
        ({"structured_outputs": {"structural_tag": json.dumps(TAG)}}, "fixed"),
        ({"grammar": 'root ::= [0-9]+ "!"'}, "[0-9]+!"),
        ({"structured_outputs": {"choice": ["a Refund", "a gift"]}, "bad_words": ["refund"]}, "a gift"),
        ({"bad_words": ["refund"]}, r"(?is)(?!.*\brefund\b).*"),
        ({"bad_words": ["fun"], "handrail": {"ban_match": "substring"}}, r"(?is)(?!.*fun).*"),
    ],
)
def test_other_servers_fields(server, fields, pattern):
    assert re.fullmatch(pattern, content(server.ask("a Refund", extra_body=fields, max_tokens=40, seed=0)))


def test_allowed_mass_and_trace(server):
    fields = {"structured_outputs": {"regex": "[ab]!"}, "handrail": {"trace": True}}
    whole = report(server.ask("?!", extra_body=fields, seed=0))
    assert whole["allowed_mass"] == pytest.approx(2 / 3, abs=1e-4)
    assert {each["text"] for each in whole["steps"][0]["candidates"][:3] if not each["is_allowed"]} == {"c"}
    _, chunks = server.streamed("?!", extra_body=fields, seed=0)
    reports = [report(chunk) for chunk in chunks if "handrail" in chunk.model_extra]
    assert [step for each in reports for step in each.get("steps", [])] == whole["steps"]
    assert reports[-1]["allowed_mass"] == whole["allowed_mass"]


def test_min_mass_turns_a_forced_value_into_a_refusal(server, stream):
    fields = {"response_format": with_schema(TEAM), "extra_body": {"handrail": {"min_mass": 0.5}}}
    message = server.reply('{"team": "sales"}', stream=stream, **fields).choices[0].message
    assert message.content is None
    assert "/team" in message.refusal
    assert content(server.reply('{"team": "legal"}', stream=stream, **fields)) == '{"team": "legal"}'


@pytest.mark.parametrize("method", ["exact", "smc", "best"])
def test_methods_avoid_the_path_that_masking_falls_into(server, stream, method):
    fields = {"structured_outputs": {"choice": ["a.", "b!"]}, "handrail": {"method": method}}
    for seed in range(4):
        assert content(server.reply("?!", stream=stream, extra_body=fields, seed=seed, top_p=1)) == "b!"


def test_messages_reach_the_template_as_plain_text(server):
    parts = [{"type": "text", "text": "one"}, {"type": "text", "text": "two"}]
    response_format = {"type": "json_schema", "json_schema": {"schema": True, "description": "Any value."}}
    messages = [{"role": "developer", "content": "Be brief."}, {"role": "user", "content": parts}]
    server.ask(messages, response_format=response_format, max_tokens=8)
    assert server.backend.prompts[-1] == [
        {"role": "system", "content": "Be brief.\n\nAny value."},
        *user("one\ntwo"),
    ]


def test_fields_that_ask_for_nothing_are_taken(server):
    fields = {"frequency_penalty": 0.0, "store": False, "user": "u", "audio": None, "top_k": -1, "stop": []}
    assert server.post("hi", **fields).status_code == 200


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"frequency_penalty": 0.5}, "frequency_penalty"),
        ({"reasoning_effort": "high"}, "reasoning_effort"),
        ({"guided_json": TEAM}, "guided_json"),
        ({"store": True}, "store"),
        ({"handrail": {"min_mas": 0.5}}, "handrail.min_mas"),
        ({"handrail": {"method": "exact"}, "top_p": 0.5}, "top_p"),
        ({"handrail": {"method": "smc", "particles": 100}, "max_tokens": 1000}, "particles"),
        ({"structured_outputs": {"regex": "a", "whitespace_pattern": " "}}, "whitespace_pattern"),
        ({"structured_outputs": {"regex": "a", "disable_any_whitespace": True}}, "disable_"),
        ({"structured_outputs": {}}, "must hold a constraint"),
        ({"structured_outputs": {"regex": "a"}, "grammar": 'root ::= "a"'}, "only one"),
        ({"structured_outputs": {"regex": "(a"}}, "position"),
        ({"grammar": "root ::= ("}, "line 1"),
        ({"response_format": {"type": "xml"}}, "response_format.type"),
        ({"response_format": {"type": "json_schema"}}, "response_format.json_schema"),
        ({"response_format": {"type": "json_object", "schema": TEAM}}, "response_format.schema"),
        ({"response_format": with_schema({"type": "integer", "minimum": 2, "maximum": 1})}, "unsatisfiable"),
        ({"response_format": with_schema(TEAM), "max_tokens": 3}, "would do"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "only text"),
        ({"messages": [{"role": "user"}]}, "no content"),
        ({"messages": []}, "messages"),
        ({"messages": user("x" * 3000)}, "context window"),
        ({"tool_choice": "required"}, "needs tools"),
        ({"temperature": -1}, "temperature"),
        ({"logit_bias": {"999": 1}}, "not in the vocabulary"),
        ({"top_logprobs": 2}, "needs logprobs"),
        ({"max_tokens": 2, "max_completion_tokens": 3}, "differ"),
        ({"max_tokens": 10**9}, "at most 8192"),
        ({"max_tokens": 1000, "n": 9}, "at most 8192"),
        ({"n": 0}, "n:"),
    ],
)
def test_what_cannot_be_honoured_is_a_400(server, stream, fields, named):
    with pytest.raises(openai.BadRequestError) as caught:
        server.ask("hi", stream=stream, extra_body=fields)
    assert named in caught.value.body["message"]
    assert caught.value.body.keys() == {"message", "type", "param", "code"}
    assert caught.value.type == "invalid_request_error"


@pytest.mark.parametrize(
    "body",
    [b"", b"[]", b"{", b"\xff", b"[" * 50_000, rb'{"messages": [{"role": "user", "content": "\ud800"}]}'],
)
def test_a_body_that_is_no_request_is_a_400(server, body):
    response = server.http.post("/v1/chat/completions", content=body)
    assert (response.status_code, response.json()["error"]["type"]) == (400, "invalid_request_error")


def test_unknown_routes_have_openais_shape(server):
    assert server.http.get("/v1/embeddings").json()["error"]["message"] == "Not Found"
    assert server.http.get("/v1/chat/completions").status_code == 405


@pytest.mark.model
def test_a_real_model(smol_model):
    def get_weather(city: str): ...

    tool = {"name": "get_weather", "parameters": pydantic.TypeAdapter(get_weather).json_schema()}
    with serving(smol_model) as real:
        prompt = "What is the capital of France?"
        text = content(real.streamed(prompt, temperature=0, max_tokens=10)[0])
        assert text == smol_model.generate(prompt, max_tokens=10).text
        assert "Paris" in text
        completion = real.client.chat.completions.parse(
            model=real.name, messages=user("I was charged twice."), response_format=Ticket, temperature=0
        )
        assert isinstance(completion.choices[0].message.parsed, Ticket)
        tools = [{"type": "function", "function": tool}]
        fields = {"tool_choice": "required", "parallel_tool_calls": False, "temperature": 0, "max_tokens": 48}
        (call,) = (
            real.ask("What is the weather in Paris?", tools=tools, **fields).choices[0].message.tool_calls
        )
        assert (call.function.name, json.loads(call.function.arguments)) == ("get_weather", {"city": "Paris"})
