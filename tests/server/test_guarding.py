"""One policy, in front of a local model and in front of another server."""

import json
from contextlib import ExitStack
from threading import Event, Thread

import openai
import pytest

from handrail.guards import Guard, Rule
from tests.server.running import serving, user, wait_until, with_schema

ESCALATE = "I'll escalate this."
REDACT = Rule(name="codes", regex=r"Q[0-9]{4}", action="redact")
STRICT = Guard(
    [
        REDACT,
        Rule(name="refunds", phrases=["refund"], message=ESCALATE),
        Rule(name="rude", phrases=["silly"], action="retry", message="No comment."),
        Rule(name="alarm", phrases=["fire"], action="raise"),
        Rule(name="noted", phrases=["maybe"], action="flag"),
        Rule(name="asked", phrases=["password"], on="input", message="Not that."),
        Rule(name="given", regex=r"Z[0-9]{4}", on="input", action="redact"),
    ]
)
NOTE = {"type": "object", "properties": {"text": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "note", "parameters": NOTE}}]


@pytest.fixture(scope="module", params=["local", "upstream"])
def guarded(request, server):
    """Starts a server with a policy, once for each."""
    upstream = server.url if request.param == "upstream" else None
    started = {}
    with ExitStack() as stack:

        def start(guard=STRICT):
            if guard not in started:
                started[guard] = stack.enter_context(serving(guard=guard, upstream=upstream))
            return started[guard]

        yield start


def note(text):
    return f'<tool_call>\n{{"name": "note", "arguments": {{"text": "{text}"}}}}\n</tool_call>'


def spelled(response):
    """Every string and list of bytes anywhere in a response, joined for each key."""
    joined = {}

    def gather(pairs):
        for key, value in pairs:
            text = bytes(value).decode(errors="ignore") if key == "bytes" else value
            joined[key] = joined.get(key, "") + (text if isinstance(text, str) else "")

    for line in response.text.replace("data: ", "").replace("[DONE]", "").split("\n"):
        if line:
            json.loads(line, object_pairs_hook=gather)
    del joined["id"]
    return " ".join(joined.values())


def test_redaction_and_its_findings(guarded):
    completion = guarded().ask("code Q1234, maybe")
    assert completion.choices[0].message.content == "code [REDACTED], maybe"
    verdict = completion.handrail["choices"][0]["guard"]
    assert not verdict["passed"]
    assert [(each["rule"], each["span"], each["place"]) for each in verdict["findings"]] == [
        ("codes", [5, 10], "content"),
        ("noted", [12, 17], "content"),
    ]
    assert guarded().metric('handrail_guard_findings_total{action="flag",rule="noted"}') >= 1


def test_a_redacting_policy_lets_a_stream_flow(guarded):
    _, chunks = guarded(Guard([REDACT])).streamed("a Q1234 b Q12")
    pieces = [piece for chunk in chunks if (piece := chunk.choices[0].delta.content)]
    assert pieces[:2] == ["a", " "]
    assert "".join(pieces) == "a [REDACTED] b Q12"


def test_replacement(guarded, stream):
    completion = guarded().reply("We will refund you", stream=stream, n=2)
    assert [(each.message.content, each.finish_reason) for each in completion.choices] == [
        (ESCALATE, "content_filter")
    ] * 2


def test_retry(guarded, stream):
    assert guarded().reply("silly||kind", stream=stream, n=2).choices[1].message.content == "kind"
    assert guarded().reply("silly", stream=stream).choices[0].message.content == "No comment."


def test_retries_are_counted_in_usage(guarded):
    assert guarded().ask("silly||kind").usage.completion_tokens == 6 + 5


def test_raise(guarded, stream):
    with pytest.raises(openai.BadRequestError, match="alarm") as caught:
        guarded().ask("a fire", stream=stream)
    assert caught.value.code == "content_filter"


def test_input_rules(guarded, stream):
    completion = guarded().reply("my password", stream=stream, stream_options={"include_usage": True})
    assert (completion.choices[0].message.content, completion.usage.total_tokens) == ("Not that.", 0)
    assert guarded().reply("I am Z1234", stream=stream).choices[0].message.content == "I am [REDACTED]"


def test_json_is_checked_decoded_and_stays_valid(guarded, stream):
    completion = guarded().reply(r'{"text": "\u00511234"}', stream=stream, response_format=with_schema(NOTE))
    assert json.loads(completion.choices[0].message.content) == {"text": "[REDACTED]"}


def test_tool_arguments_are_redacted(guarded, stream):
    choice = guarded().reply(note(r"is \u00511234"), stream=stream, tools=TOOLS).choices[0]
    assert json.loads(choice.message.tool_calls[0].function.arguments) == {"text": "is [REDACTED]"}
    assert choice.finish_reason == "tool_calls"


def test_the_client_hears_that_each_held_call_is_done(guarded):
    messages = user(f"{note('a')}\n{note('b')}")
    with guarded().client.chat.completions.stream(model=None, messages=messages, tools=TOOLS) as events:
        done = [each.arguments for each in events if each.type == "tool_calls.function.arguments.done"]
    assert done == ['{"text": "a"}', '{"text": "b"}']


def test_a_rejected_call_takes_the_whole_reply_with_it(guarded, stream):
    choice = guarded().reply(f"Sure.\n{note('a refund')}", stream=stream, tools=TOOLS).choices[0]
    assert (choice.message.content, choice.message.tool_calls) == (ESCALATE, None)


@pytest.mark.parametrize(
    ("script", "fields"),
    [
        ("it is Q1234", {}),
        ("refund 1234", {}),
        ("silly 1234||kind", {}),
        ("it is Q1234", {"stop": "1234"}),
        (note("Q1234"), {"tools": TOOLS}),
        ('{"text": "Q1234"}', {"response_format": with_schema(NOTE)}),
    ],
)
def test_nothing_else_reveals_what_was_removed(server, guarded, stream, script, fields):
    fields = fields | {"stream": stream, "logprobs": True}
    assert "1234" in spelled(server.post(script, **fields))
    if guarded().backend:
        fields["handrail"] = {"trace": True}
    response = guarded().post(script, **fields)
    assert response.status_code == 200
    assert "1234" not in spelled(response)


def test_a_clean_reply_keeps_its_logprobs(guarded, stream):
    tokens = guarded().reply("fine", stream=stream, logprobs=True).choices[0].logprobs.content
    assert [token.token for token in tokens] == [*"fine"]


@pytest.fixture(scope="module")
def preventing():
    with serving(guard=Guard([REDACT, Rule(name="no-z", regex="Z", action="prevent")])) as running:
        yield running


def test_prevent_becomes_a_ban_and_the_trace_does_not_show_it(preventing, stream):
    fields = {"logprobs": True, "top_logprobs": 1, "handrail": {"trace": True}, "temperature": 0}
    response = preventing.post("a Z", stream=stream, max_tokens=8, **fields)
    assert "content_filter" not in response.text
    assert '"steps"' in response.text
    assert "Z" not in spelled(response)
    assert '"top_logprobs":[{' not in response.text


@pytest.mark.parametrize("own", [{"min_mass": 0.9}, {"method": "smc"}])
def test_values_that_no_guard_saw_are_not_reported(preventing, own):
    schema = {"enum": ["Q1234 a", "Q1234 b"]}
    response = preventing.post('"Q1234 ?"', response_format=with_schema(schema), handrail=own)
    assert response.status_code == 200
    assert "Q1234" not in response.text


def test_a_slow_check_holds_up_no_other_request():
    has_begun, may_end = Event(), Event()

    def check(text):
        if text == "slow":
            has_begun.set()
            may_end.wait()
        return False

    with serving(guard=Guard([Rule(name="slow", function=check)])) as server:
        slow = Thread(target=server.ask, args=["slow"])
        slow.start()
        wait_until(has_begun.is_set)
        assert server.ask("quick").choices[0].message.content == "quick"
        assert slow.is_alive()
        may_end.set()
        slow.join()
