import pytest

import handrail as hr

PROPERTIES = {
    "path": {"type": "string"},
    "mode": {"enum": ["r", "w"]},
    "flag": {"type": "boolean"},
    "size": {"type": ["integer", "string", "null"]},
    "rows": {"type": "array"},
}


def tool(**schema):
    return hr.tool_calls([{"name": "f", "parameters": {"type": "object", **schema}}], "qwen3-coder")


def call(*pairs):
    members = "".join(f"<parameter={key}>\n{text}\n</parameter>\n" for key, text in pairs)
    return f"<tool_call>\n<function=f>\n{members}</function>\n</tool_call>"


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("path", '\n  if a < "b":\\\n', '\n  if a < "b":\\\n'),
        ("path", "12", "12"),
        ("path", "", ""),
        ("path", "</param", "</param"),
        ("mode", "w", "w"),
        ("flag", "True", True),
        ("flag", "false", False),
        ("size", "12", 12),
        ("size", "012", "012"),
        ("size", "None", None),
        ("rows", '[1, "a"]', [1, "a"]),
    ],
)
def test_a_value_is_read_as_its_schema_says(key, text, value):
    assert tool(properties=PROPERTIES).parse(call((key, text))).calls[0].arguments == {key: value}


@pytest.mark.parametrize(
    "pair", [("mode", '"w"'), ("mode", "w "), ("flag", "1"), ("other", "1"), ("rows", '["</parameter>"]')]
)
def test_a_bad_value_is_not_allowed(pair):
    assert not tool(properties=PROPERTIES).matches(call(pair))


def test_keys_come_once_and_required_ones_in_order():
    constraint = tool(properties=PROPERTIES, required=["mode", "path"])
    path, mode, flag = ("path", "a"), ("mode", "r"), ("flag", "true")
    for pairs in [(path, mode), (flag, path, mode), (path, flag, mode), (path, mode, flag)]:
        assert constraint.matches(call(*pairs))
    for pairs in [(path,), (mode, path), (path, mode, path), (flag, path, mode, flag)]:
        assert not constraint.matches(call(*pairs))


def test_undeclared_keys_where_the_schema_speaks_of_them():
    constraint = tool(properties={"a": {"type": "string"}}, additionalProperties={"type": "integer"})
    assert constraint.parse(call(("b", "1"), ("a", "1"))).calls[0].arguments == {"b": 1, "a": "1"}
    assert not constraint.matches(call(("b", "x")))


def test_a_ban_covers_values():
    constraint = tool(properties=PROPERTIES) & hr.ban("refund")
    assert constraint.matches(call(("path", "refunds")))
    assert not constraint.matches(call(("path", "a refund")))
    assert not constraint.matches(call(("rows", r'["r\u0065fund"]')))


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"anyOf": [{"required": ["a"]}, {"required": ["b"]}]}, "anyOf"),
        ({"dependentRequired": {"a": ["b"]}}, "dependentRequired"),
        ({"maxProperties": 1}, "maxProperties"),
        ({"properties": {"a>b": {}}}, "a>b"),
        ({"properties": {"a": {"const": "</parameter>"}}, "required": ["a"]}, "required parameter"),
    ],
)
def test_what_xml_cannot_say_is_refused(schema, message):
    with pytest.raises(hr.ConstraintError, match=rf"tools\[0\] \(f\).*{message}"):
        tool(**schema)
