import json

import pytest

import handrail as hr
from handrail.constraints.tools import FORMATS
from handrail.constraints.tools.prompts import render_calls
from tests.constraints.tools.walks import clock, hermes, streamed, weather

ARGUMENTS = {"city": 'é "}\\ <tool_call>\n', "days": 2}


@pytest.mark.parametrize("name", FORMATS)
def test_every_way_to_cut_a_reply_gives_the_same_call(name):
    tools, text = hr.tool_calls([weather], name), render_calls(FORMATS[name], [("weather", ARGUMENTS)])
    expected = ("", "", [["weather", json.dumps(ARGUMENTS, ensure_ascii=False)]])
    assert streamed(tools | hr.json_schema({"type": "object"}), text) == expected
    for cut in range(len(text)):
        assert streamed(tools, [text[:cut], text[cut:]]) == expected


@pytest.mark.parametrize("name", FORMATS)
def test_a_reply_cut_short_keeps_what_it_had_begun(name):
    tools, text = hr.tool_calls([weather], name), render_calls(FORMATS[name], [("weather", ARGUMENTS)])
    whole = streamed(tools, [text])[2][0][1]
    for cut in range(len(text)):
        assert all(whole.startswith(arguments) for _, arguments in streamed(tools, [text[:cut]])[2])


def test_text_is_held_back_only_while_it_may_be_markup():
    parser = hr.tool_calls([weather]).parser()
    assert parser.feed("So a <tool") == [("content", "So a", None)]
    assert parser.feed("box>.\n<tool_call>") == [("content", " <toolbox>.", None)]
    assert parser.feed('\n{"name": "weather", "arguments": {"ci') == [
        ("name", "weather", 0),
        ("arguments", '{"ci', 0),
    ]


def test_an_xml_string_streams_as_json():
    parser = hr.tool_calls([weather], "qwen3-coder").parser()
    parser.feed("<tool_call>\n<function=weather>\n<parameter=city>\n")
    assert parser.feed('a"b\n') == [("arguments", r"a\"b", 0)]
    assert parser.feed("c") == [("arguments", r"\nc", 0)]


def test_content_around_calls():
    text = f"First.\n{hermes('clock', '{}')}\n{hermes('clock', '{}')} Done.\n"
    assert streamed(hr.tool_calls([clock]), text) == ("First. Done.", "", [["clock", "{}"]] * 2)
    assert streamed(hr.tool_calls([clock]), " Plain. \n") == (" Plain. \n", "", [])


def test_an_answer_that_begins_like_a_call():
    constraint = hr.tool_calls([weather], "llama3") | hr.json_schema({"type": "object"})
    for text in ('{"name": "Bo"}', '{"name": "weather", "parameters": {"city": 1}}'):
        assert streamed(constraint, text) == (text, "", [])


@pytest.mark.parametrize("text", ["<tool_call>oops", hermes("other", "{}"), hermes("clock", "[]")])
def test_a_malformed_call_is_an_error(text):
    with pytest.raises(hr.HandrailError, match="the reply"):
        streamed(hr.tool_calls([clock]), [text])
