import json
import random
from base64 import b64encode
from importlib.resources import files

import jsonschema
import pytest

import handrail as hr
from handrail.constraints.tools import FORMATS, Reply, ToolCall, ToolFormat
from handrail.constraints.tools.prompts import render_calls
from tests.constraints.tools.walks import (
    WITH_SPECIALS,
    WITHOUT_SPECIALS,
    clock,
    passes,
    streamed,
    tokenise,
    walk,
    weather,
)

CALLS = [ToolCall("weather", {"city": "Oslo", "days": 2}), ToolCall("clock", {})]
OSLO = '{"city": "Oslo", "days": 2}'

# Each is what the publisher's chat template or specification gives for CALLS, or for the first of them.
PUBLISHED = {
    "hermes": f'<tool_call>\n{{"name": "weather", "arguments": {OSLO}}}\n</tool_call>\n'
    '<tool_call>\n{"name": "clock", "arguments": {}}\n</tool_call>',
    "qwen3-coder": "<tool_call>\n<function=weather>\n<parameter=city>\nOslo\n</parameter>\n"
    "<parameter=days>\n2\n</parameter>\n</function>\n</tool_call>\n"
    "<tool_call>\n<function=clock>\n</function>\n</tool_call>",
    "llama3": f'{{"name": "weather", "parameters": {OSLO}}}',
    "mistral": f"[TOOL_CALLS]weather[ARGS]{OSLO}[TOOL_CALLS]clock[ARGS]{{}}",
    "mistral-v3": f'[TOOL_CALLS] [{{"name": "weather", "arguments": {OSLO}}}, '
    '{"name": "clock", "arguments": {}}]',
    "harmony": f"<|channel|>commentary to=functions.weather <|constrain|>json<|message|>{OSLO}<|call|>",
    "deepseek": f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>weather<｜tool▁sep｜>{OSLO}<｜tool▁call▁end｜>"
    "<｜tool▁call▁begin｜>clock<｜tool▁sep｜>{}<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    "deepseek-r1": "<｜tool▁calls▁begin｜>"
    f"<｜tool▁call▁begin｜>function<｜tool▁sep｜>weather\n```json\n{OSLO}\n```<｜tool▁call▁end｜>\n"
    "<｜tool▁call▁begin｜>function<｜tool▁sep｜>clock\n```json\n{}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    "deepseek-v3.2": '\n\n<｜DSML｜function_calls>\n<｜DSML｜invoke name="weather">\n'
    '<｜DSML｜parameter name="city" string="true">Oslo</｜DSML｜parameter>\n'
    '<｜DSML｜parameter name="days" string="false">2</｜DSML｜parameter>\n</｜DSML｜invoke>\n'
    '<｜DSML｜invoke name="clock">\n</｜DSML｜invoke>\n</｜DSML｜function_calls>',
}
PUBLISHED["deepseek-v4"] = PUBLISHED["deepseek-v3.2"].replace("function_calls", "tool_calls")
PUBLISHED["deepseek-v4.1"] = PUBLISHED["deepseek-v3.2"].replace("function_", "").replace("DSML｜", "DSML｜ ")

SCHEMAS = {
    "find": {
        "type": "object",
        "properties": {
            "text": {"type": "string"},
            "count": {"type": "integer"},
            "either": {"type": ["string", "null", "array"]},
            "listed": {"enum": ["x", "y\n", 1]},
            "code": {"type": "string", "pattern": "^[a-c\n]+$", "maxLength": 4},
        },
        "required": ["count", "code"],
    },
    "find_all": {"type": "object", "additionalProperties": {"type": "boolean"}},
    "tree": {"$ref": "#/$defs/node", "$defs": {"node": {"properties": {"next": {"$ref": "#/$defs/node"}}}}},
}
TOOLS = [{"name": name, "parameters": schema} for name, schema in SCHEMAS.items()]


@pytest.mark.parametrize("name", PUBLISHED)
@pytest.mark.parametrize("choice", ["auto", "required"])
def test_the_published_form_is_allowed_parsed_and_rendered(name, choice):
    constraint, text = hr.tool_calls([weather, clock], name, choice), PUBLISHED[name]
    calls = CALLS[: 1 if FORMATS[name].separator is None else 2]
    assert constraint.parse(text) == Reply("", calls)
    assert render_calls(FORMATS[name], [(call.name, call.arguments) for call in calls]) == text
    assert passes(constraint, tokenise(text))
    assert passes(constraint, list(text.encode()))
    assert passes(constraint, tokenise(text), WITHOUT_SPECIALS)
    for wrong in (text.replace("weather", "clock"), text.replace("city", "town"), text.replace("2", "two")):
        assert not passes(constraint, tokenise(wrong))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("hermes", f'<tool_call>{{"name":"weather","arguments":{OSLO}}}</tool_call>'),
        (
            "llama3",
            f'<|python_tag|>{{\n  "type": "function",\n  "name": "weather",\n  "parameters": {OSLO}\n}}',
        ),
        ("mistral", f"[TOOL_CALLS]weather[CALL_ID]a1b2c3d4e[ARGS]{OSLO}"),
        ("mistral-v3", f'[TOOL_CALLS][{{"name": "weather", "arguments": {OSLO}, "id": "a1b2c3d4e"}}]'),
        *[
            ("harmony", f"{header}{content_type}<|message|>{OSLO}")
            for header in (
                "<|channel|>commentary to=functions.weather",
                " to=functions.weather<|channel|>commentary",
            )
            for content_type in ("", " json", "<|constrain|>json", " <|constrain|>json")
        ],
    ],
)
def test_other_spellings(name, text):
    constraint = hr.tool_calls([weather], name)
    assert constraint.parse(text) == Reply("", CALLS[:1])
    assert streamed(constraint, text) == ("", "", [["weather", OSLO]])
    assert passes(constraint, tokenise(text))


@pytest.mark.parametrize("name", PUBLISHED)
def test_awkward_arguments_come_back_after_reasoning(name):
    arguments = {"text": ' "Tromsø" <b>\n東京 \\ ', "count": -1, "either": [{"é": None}, []], "code": "a\nb"}
    calls = render_calls(FORMATS[name], [("find", arguments)])
    tools = hr.tool_calls(TOOLS, name, "required")
    constraint = hr.optional(hr.special("<think>")) + hr.text(until="</think>") + tools
    text = f"<think>Hm.</think>\n\n{calls}"
    assert passes(constraint, tokenise(text))
    assert constraint.parse(text) == ("<think>", "Hm.", Reply("", [ToolCall("find", arguments)]))
    assert [(tool, json.loads(data)) for tool, data in streamed(tools, calls)[2]] == [("find", arguments)]


def test_harmony_keeps_reasoning_preamble_and_answer_apart():
    constraint = hr.tool_calls([weather], "harmony")
    thought = "<|channel|>analysis<|message|>Need it.<|end|><|start|>assistant"
    preamble = "<|channel|>commentary<|message|>Checking.<|end|><|start|>assistant"
    assert constraint.parse(thought + preamble + PUBLISHED["harmony"]) == Reply(
        "Checking.", CALLS[:1], "Need it."
    )
    assert constraint.parse(thought + "<|channel|>final<|message|>Rain.") == Reply("Rain.", [], "Need it.")
    assert (constraint | hr.json_schema(int)).parse(thought + "<|channel|>final<|message|>12") == 12
    assert not constraint.matches("Rain.")


@pytest.mark.parametrize("name", PUBLISHED)
def test_whatever_the_masks_allow_parses_to_valid_calls(name):
    rng = random.Random(name)
    for choice in ("auto", "required"):
        constraint = hr.tool_calls(TOOLS, name, choice)
        assert constraint.is_exact
        for vocabulary in (WITH_SPECIALS, WITHOUT_SPECIALS) * 2:
            text = walk(constraint, rng, vocabulary)
            reply = constraint.parse(text)
            assert reply.calls or choice == "auto"
            for call in reply.calls:
                jsonschema.validate(call.arguments, SCHEMAS[call.name])
            content, reasoning, calls = streamed(constraint, text)
            assert reply == Reply(
                content, [ToolCall(tool, json.loads(data)) for tool, data in calls], reasoning
            )


def test_a_format_of_ones_own():
    form = ToolFormat(calls=("<function=$name>$arguments</function>",), triggers=("<function=",))
    reply = hr.tool_calls([weather], form).parse(f"Wait. <function=weather>{OSLO}</function>")
    assert reply == Reply("Wait.", CALLS[:1])
    with pytest.raises(hr.ConstraintError, match="triggers"):
        ToolFormat(calls=("<function=$name>$arguments",), triggers=("<call>",))
    with pytest.raises(hr.ConstraintError, match="the formats are hermes"):
        hr.tool_calls([weather], "hermes2")


@pytest.mark.model
@pytest.mark.parametrize("file", ["tekken_240911.json", "mistral_instruct_tokenizer_240323.model.v3"])
def test_mistrals_own_encoding_passes(file):
    from mistral_common.protocol.instruct.messages import AssistantMessage
    from mistral_common.tokens.tokenizers.mistral import MistralTokenizer

    encoder = MistralTokenizer.from_file(str(files("mistral_common") / "data" / file)).instruct_tokenizer
    calls = [{"id": "a1b2c3d4e", "function": {"name": c.name, "arguments": c.arguments}} for c in CALLS]
    tokens = encoder.encode_assistant_message(AssistantMessage(tool_calls=calls), False)
    vocabulary = hr.Vocabulary.from_tokenizer(encoder.tokenizer)
    matcher = hr.tool_calls([weather, clock], "mistral-v3", "required").matcher(vocabulary)
    assert all(matcher.advance(token) for token in tokens)
    assert matcher.is_finished


@pytest.mark.model
@pytest.mark.parametrize("version", ["v11", "v13"])
def test_mistrals_newer_encoders_pass(version):
    from mistral_common.protocol.instruct.messages import AssistantMessage
    from mistral_common.tokens.tokenizers import base, instruct, tekken

    # The package holds no vocabulary of these versions, so this one has single bytes.
    ranks = [
        {"rank": n, "token_bytes": b64encode(bytes([n])).decode(), "token_str": None} for n in range(256)
    ]
    specials = [
        {"rank": n, "token_str": token.value, "is_control": True}
        for n, token in enumerate(base.SpecialTokens)
    ]
    sizes = 256 + len(specials), len(specials)
    tokenizer = tekken.Tekkenizer(ranks, specials, r"[\s\S]", *sizes, base.TokenizerVersion(version))
    encoder = getattr(instruct, f"InstructTokenizer{version.upper()}")(tokenizer)
    calls = [{"id": "a1b2c3d4e", "function": {"name": c.name, "arguments": c.arguments}} for c in CALLS]
    tokens = encoder.encode_assistant_message(AssistantMessage(content="Wait.", tool_calls=calls), False)
    constraint, vocabulary = (
        hr.tool_calls([weather, clock], "mistral"),
        hr.Vocabulary.from_tokenizer(tokenizer),
    )
    matcher = constraint.matcher(vocabulary)
    assert all(matcher.advance(token) for token in tokens)
    text = b"".join(vocabulary.tokens[token] for token in tokens[:-1]).decode()
    assert constraint.parse(text) == Reply("Wait.", CALLS)


@pytest.mark.model
def test_metas_own_encoding_passes():
    from llama_models import datatypes
    from llama_models.llama3.chat_format import ChatFormat
    from llama_models.llama3.tokenizer import Tokenizer

    tokenizer = Tokenizer.get_instance()
    call = datatypes.ToolCall(call_id="1", tool_name="weather", arguments=CALLS[0].arguments)
    message = datatypes.RawMessage(role="assistant", content="", tool_calls=[call])
    tokens, _ = ChatFormat(tokenizer).encode_message(message, datatypes.ToolPromptFormat.json)
    matcher = hr.tool_calls([weather], "llama3", "required").matcher(hr.Vocabulary.from_tokenizer(tokenizer))
    assert all(matcher.advance(token) for token in tokens[4:])  # after the header
    assert matcher.is_finished
