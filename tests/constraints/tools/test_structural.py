import json
import pickle
import re
from itertools import product

import pytest

import handrail as hr
from tests.constraints.tools.walks import TOKENS, WITH_SPECIALS, allowed, passes, tokenise

SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}, "b": {}}, "required": ["a", "b"]}
JSON = {"type": "json_schema", "json_schema": SCHEMA}
ANY = {"type": "any_text"}
TEXTS = ["".join(letters) for size in range(6) for letters in product("abc", repeat=size)]


def read(form):
    return hr.structural_tag({"type": "structural_tag", "format": form})


def const(value):
    return {"type": "const_string", "value": value}


def tag(begin, content, end):
    return {"type": "tag", "begin": begin, "content": content, "end": end}


TAGS = [tag("ab", const("b"), ""), tag("a", const(""), "c")]
TRIGGERED = {"type": "triggered_tags", "triggers": ["a"], "tags": TAGS}
SEPARATED = {"type": "tags_with_separator", "separator": "b", "tags": TAGS}


@pytest.mark.parametrize(
    ("form", "pattern"),
    [
        ({"type": "sequence", "elements": [const("a"), {"type": "regex", "pattern": "b+"}]}, "ab+"),
        ({"type": "or", "elements": [const("a"), TAGS[0]]}, "a|abb"),
        ({"type": "or", "elements": [*TAGS, tag("a", const("a"), "")]}, "abb|ac|aa"),
        (tag("c", {"type": "grammar", "grammar": 'root ::= "a" root? "b"'}, ""), "c(ab|aabb)"),
        ({"type": "grammar", "grammar": 'start: "a"+', "syntax": "lark"}, "a+"),
        ({"type": "optional", "content": const("ab")}, "(ab)?"),
        ({"type": "plus", "content": const("ab")}, "(ab)+"),
        ({"type": "star", "content": const("ab")}, "(ab)*"),
        ({"type": "repeat", "content": const("a"), "min": 2, "max": 3}, "aaa?"),
        ({"type": "repeat", "content": const("a"), "min": 2, "max": -1}, "aa+"),
        (ANY | {"excludes": ["ab"], "max_chars": 3}, "(?!.*ab).{0,3}"),
        (tag("a", ANY, "c"), "a[ab]*c"),
        (tag("a", ANY, ["b", "c"]), "a+[bc]"),
        (tag("", ANY | {"excludes": ["b"]}, "bc"), "[ac]*bc"),
        (tag({"type": "token", "token": "a"}, const("b"), {"type": "token", "token": "c"}), "abc"),
        (TRIGGERED, "([bc]|abb|ac)*"),
        (TRIGGERED | {"excludes": ["c"]}, "(b|abb|ac)*"),
        (TRIGGERED | {"at_least_one": True}, "(abb|ac)([bc]|abb|ac)*"),
        (TRIGGERED | {"stop_after_first": True}, "[bc]*(abb|ac)?"),
        (TRIGGERED | {"at_least_one": True, "stop_after_first": True}, "abb|ac"),
        (SEPARATED, "((abb|ac)(b(abb|ac))*)?"),
        (SEPARATED | {"at_least_one": True, "stop_after_first": True}, "abb|ac"),
        ({"type": "dispatch", "rules": [["a", const("b")]]}, "([bc]|ab)*"),
        ({"type": "dispatch", "rules": [["a", const("b")]], "loop": False}, "[bc]*(ab)?"),
    ],
)
def test_each_format_matches_what_its_regex_does(form, pattern):
    constraint = read(form)
    assert list(filter(constraint.matches, TEXTS)) == list(filter(re.compile(pattern).fullmatch, TEXTS))


def test_a_trigger_for_each_of_many_tags():
    tags = [tag(f"<f={index}>", const(str(index)), ";") for index in range(50)]
    constraint = read({"type": "triggered_tags", "triggers": [each["begin"] for each in tags], "tags": tags})
    assert passes(constraint, tokenise("a <f=7>7; <f=50> <f=49>49;"))
    assert not passes(constraint, tokenise("a <f=7>8;"))


def test_the_legacy_form():
    structures = [{"begin": "<f=x>", "schema": SCHEMA, "end": "</f>"}]
    constraint = hr.structural_tag(json.dumps({"structures": structures, "triggers": ["<f="]}))
    text = 'Hi <f <f=x>{"a": 1, "b": 2}</f> bye'
    assert pickle.loads(pickle.dumps(constraint)).parse(text) == text
    assert constraint.json_spans(text) == [(11, 27)]
    assert not constraint.matches('<f=y>{"a": 1, "b": 2}</f>')
    assert not constraint.matches("<f=x>{}</f>")


@pytest.mark.parametrize(
    ("options", "good", "bad"),
    [
        ({}, '{"a": 1, "b": 2}', '{"a": 1, "b": 2, "c": 3}'),
        ({"any_order": True}, '{"b": 2, "a": 1}', '{"b": 2}'),
        ({"max_whitespace_cnt": 1}, '{"a":1,"b":2}', '{"a":  1,"b":2}'),
        ({"excludes": ["<x>"]}, '{"a": 1, "b": "<X>"}', '{"a": 1, "b": "y<x>"}'),
        (
            {"style": "qwen_xml"},
            "<parameter=a>1</parameter><parameter=b>x</parameter>",
            "<parameter=a>1</parameter>",
        ),
        (
            {"style": "glm_xml", "any_order": True},
            "<arg_key>b</arg_key><arg_value>x</arg_value>\n<arg_key>a</arg_key>\n<arg_value>1</arg_value>",
            "<arg_key>a</arg_key><arg_value>x</arg_value><arg_key>b</arg_key><arg_value>1</arg_value>",
        ),
    ],
)
def test_schema_options(options, good, bad):
    constraint = read(JSON | options)
    assert constraint.matches(good)
    assert not constraint.matches(bad)


def test_special_tokens_in_tags_and_triggers():
    call = tag("<|channel|>to=f<|constrain|>json<|message|>", JSON, "<|call|>")
    thought = tag("", ANY, "</think>")
    calls = {"type": "triggered_tags", "triggers": ["<|channel|>to="], "tags": [call]}
    constraint = read({"type": "sequence", "elements": [thought, calls]})
    text = 'Hm</think>So<|channel|>to=f<|constrain|>json<|message|>{"a":1,"b":2}<|call|>'
    assert passes(constraint, tokenise(text))
    assert passes(constraint, list(text.encode()))
    assert not passes(constraint, tokenise(text.replace("to=f", "to=g")))


def test_free_text_is_brought_to_its_end_after_max_tokens():
    matcher = read(tag("", ANY | {"max_tokens": 2}, "]]")).matcher(WITH_SPECIALS)
    assert matcher.advance(ord("a")) and matcher.advance(ord("b"))
    assert [TOKENS[token] for token in allowed(matcher)] == [b"]"]


def test_with_a_ban():
    constraint = read(TRIGGERED | {"tags": [tag("a(", ANY, ")")]}) & hr.ban("no")
    assert [constraint.matches(text) for text in ("not a(not)", "no a()", "a(no)")] == [True, False, False]


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ({"type": "any_tokens"}, "#/format/type: 'any_tokens' is not supported"),
        ({"type": "token", "token": 7}, "#/format/token: must be a token's name"),
        (tag({"token": "\ud800"}, ANY, "b"), "#/format/begin/token: it must be valid Unicode"),
        (tag("a", ANY, {"type": "regex", "token": "b"}), "#/format/end/type: must be 'token'"),
        (tag("a", ANY, {"token": "b", "max": 1}), "#/format/end/max: is not supported"),
        ({"type": "star", "content": JSON | {"style": "gemma"}}, "#/format/content/style: 'gemma'"),
        (tag("a", JSON | {"json_schema": {"type": "int"}}, "b"), "#/format/content/json_schema/type: "),
        (ANY | {"min_chars": 1}, "#/format/min_chars: is not supported"),
        (tag("a", ANY | {"other": 1}, "b"), "#/format/content/other"),
        ({"type": "regex", "pattern": "("}, "#/format/pattern: "),
        ({"type": "sequence", "elements": [const(1)]}, "#/format/elements/0/value: must be a string"),
        (TRIGGERED | {"triggers": ["b"]}, "#/format/tags/0/begin: must start with one of the triggers"),
        (TRIGGERED | {"triggers": ["a", "ba"]}, "#/format/triggers: 'a' lies within another"),
        (tag("a", ANY, []), "#/format/end: cannot be empty"),
        ([], "#/format: must be an object"),
    ],
)
def test_what_cannot_be_enforced_is_refused_by_place(form, message):
    with pytest.raises(hr.ConstraintError, match=re.escape(message)):
        read(form)


@pytest.mark.parametrize(
    "source", ["{", "[]", "{}", {"format": {1, 2}}, pytest.param("[" * 100_000, id="deep"), None]
)
def test_a_malformed_tag_is_refused(source):
    with pytest.raises(hr.ConstraintError):
        hr.structural_tag(source)


def test_deep_nesting_is_refused():
    form = const("a")
    for _ in range(150):
        form = tag("a", form, "b")
    with pytest.raises(hr.LimitError, match="LOGIC_NESTING"):
        read(form)
