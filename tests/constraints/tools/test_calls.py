import pickle
import random

import pytest

import handrail as hr
from handrail.constraints.tools import FORMATS, Reply, ToolCall
from tests.constraints.tools.walks import (
    TOKENS,
    WITH_SPECIALS,
    allowed,
    clock,
    hermes,
    passes,
    tokenise,
    weather,
)

OSLO, CLOCK = hermes("weather", '{"city": "Oslo"}'), hermes("clock", "{}")
TEXTS = ["Hello.", OSLO, CLOCK, f"Wait. {OSLO}", f"{OSLO}\n{CLOCK}", f"{OSLO} Done."]
ANSWER = hr.json_schema({"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]})


def named(name):
    return {"type": "function", "function": {"name": name}}


@pytest.mark.parametrize(
    ("choice", "parallel", "expected"),
    [
        ("auto", True, "111111"),
        ("auto", False, "111100"),
        ("required", True, "011010"),
        ("required", False, "011000"),
        ("none", True, "100000"),
        ("weather", True, "010000"),
        (named("clock"), True, "001000"),
        ({"type": "function", "name": "clock"}, True, "001000"),
        (
            {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [named("clock")]}},
            True,
            "101000",
        ),
    ],
)
def test_tool_choice(choice, parallel, expected):
    constraint = pickle.loads(pickle.dumps(hr.tool_calls([weather, clock], "hermes", choice, parallel)))
    assert "".join(str(int(constraint.matches(text))) for text in TEXTS) == expected


@pytest.mark.parametrize("choice", ["any", named("other"), {"type": "allowed_tools"}, None, 3, []])
def test_a_bad_tool_choice_is_refused(choice):
    with pytest.raises(hr.ConstraintError, match="tool_choice"):
        hr.tool_calls([weather], tool_choice=choice)


@pytest.mark.parametrize(
    "text", ["<tool_cal>", "a <tool_call", "<tool_calls>", "<<tool_call >", "</tool_call> "]
)
def test_a_near_miss_of_the_marker_is_text(text):
    constraint = hr.tool_calls([weather])
    assert passes(constraint, list(text.encode()))
    assert constraint.parse(text) == Reply(text, [])
    assert constraint.parse(f"{text}<{OSLO}").calls == [ToolCall("weather", {"city": "Oslo"})]


def test_the_marker_commits_to_a_call():
    constraint = hr.tool_calls([weather])
    for text in ("<tool_call>", "<tool_call> no", "<<tool_call>", f"{OSLO}<tool_call>"):
        assert not passes(constraint, tokenise(text))
        assert not passes(constraint, list(text.encode()))


def test_llama_calls_only_at_the_start():
    constraint = hr.tool_calls([weather], "llama3")
    assert constraint.parse('Like {"name": "Bo"}') == Reply('Like {"name": "Bo"}', [])
    assert not constraint.matches(' { "name": "other", "parameters": {}}')


def test_an_alternative_takes_the_place_of_free_text():
    tools = hr.tool_calls([weather])
    for either in (tools | ANSWER, ANSWER | tools, tools | "no" | ANSWER, tools & hr.ban("x") | ANSWER):
        constraint = pickle.loads(pickle.dumps(either))
        assert constraint.parse('{"a": "x"}') == {"a": "x"}
        assert constraint.parse(OSLO).calls == [ToolCall("weather", {"city": "Oslo"})]
        assert not constraint.matches("Hello.")
        assert not constraint.matches('{"a": 1}')
    assert not (tools & hr.ban("oslo") | ANSWER).matches(OSLO)
    assert not (hr.tool_calls([weather], tool_choice="none") | ANSWER).matches(OSLO)


def test_json_spans():
    constraint, text = hr.tool_calls([weather, clock]), f"Wait. {OSLO}{CLOCK}"
    assert [text[start:stop] for start, stop in constraint.json_spans(text)] == ['{"city": "Oslo"}', "{}"]
    assert (constraint | ANSWER).json_spans('{"a": ""}') == [(0, 9)]


def test_after_reasoning():
    constraint = hr.text(until="</think>") + hr.tool_calls([weather], tool_choice="required")
    text = f"No <tool_call> yet.</think>\n\n{OSLO}"
    assert constraint.parse(text) == (
        "No <tool_call> yet.",
        Reply("", [ToolCall("weather", {"city": "Oslo"})]),
    )
    assert passes(constraint, tokenise(f"Hm.</think>\n\n{OSLO}"))


def test_a_ban_covers_text_names_and_arguments():
    constraint = hr.tool_calls([weather, clock]) & hr.ban(["refund", "clock"])
    assert passes(constraint, tokenise(f"refunds {OSLO}"))
    for text in ("a refund", f"Refund{OSLO}", f"{OSLO}refund", CLOCK, OSLO.replace("Oslo", r"r\u0065fund")):
        assert not passes(constraint, tokenise(text))
        assert not passes(constraint, list(text.encode()))


def test_a_ban_leaves_the_markup_alone():
    constraint = hr.tool_calls([weather]) & hr.ban(["name", "call", "arguments"], match="substring")
    assert passes(constraint, list(f"Wait. {OSLO}".encode()))
    assert not constraint.matches(f"I call. {OSLO}")


@pytest.mark.parametrize("name", FORMATS)
def test_a_call_is_finished_within_the_budget(name):
    constraint, rng = hr.tool_calls([weather, clock], name, "required"), random.Random(name)
    matcher, tokens = constraint.matcher(WITH_SPECIALS, max_tokens=130), []
    while not matcher.is_finished:
        tokens.append(rng.choice(allowed(matcher)))
        assert matcher.advance(tokens[-1])
    assert len(tokens) <= 130
    assert constraint.parse(b"".join(TOKENS[token] for token in tokens[:-1]).decode()).calls


def test_one_thread_reads_the_name_of_any_of_many_tools():
    constraint = hr.tool_calls([{"name": f"t{index}"} for index in range(300)], tool_choice="required")
    machine = constraint._machine()
    assert len(machine.consume(machine.start(), b'<tool_call>\n{"name": "t').state.threads) == 1
    verdicts = [constraint.matches(hermes(name, "{}")) for name in ("t2", "t29", "t299", "t300", "t")]
    assert verdicts == [True, True, True, False, False]
