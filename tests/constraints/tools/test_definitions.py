from datetime import date
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

import handrail as hr
from tests.constraints.tools.walks import hermes


class Order(BaseModel):
    count: int = Field(gt=0)


def book(day: date, seats: Annotated[int, Field(le=4)] = 1, *, schema: Literal["a", "b"] = "a", **rest):
    return day.year, seats, schema


def arguments(tool, text, name="f"):
    return hr.tool_calls([tool]).parse(hermes(name, text)).calls[0].arguments


def test_a_function_gets_the_types_it_asks_for():
    assert book(**arguments(book, '{"day": "2026-02-28", "schema": "b"}', "book")) == (2026, 1, "b")
    for text in ("{}", '{"day": "2026-02-30"}', '{"day": "2026-02-28", "seats": 5}'):
        assert not hr.tool_calls([book]).matches(hermes("book", text))


def test_a_model_gives_an_instance():
    assert arguments(Order, '{"count": 2}', "Order") == Order(count=2)
    assert not hr.tool_calls([Order]).matches(hermes("Order", '{"count": 0}'))


@pytest.mark.parametrize("key", ["parameters", "input_schema", "inputSchema"])
def test_undeclared_arguments_are_not_allowed(key):
    constraint = hr.tool_calls([{"name": "f", key: {"type": "object", "properties": {"a": {}}}}])
    assert constraint.matches(hermes("f", '{"a": 1}'))
    assert not constraint.matches(hermes("f", '{"b": 1}'))


@pytest.mark.parametrize("schema", [None, {}, {"type": "object", "properties": {}, "required": []}])
def test_a_tool_without_arguments(schema):
    constraint = hr.tool_calls([{"type": "function", "function": {"name": "f", "parameters": schema}}])
    assert [constraint.matches(hermes("f", text)) for text in ("{}", '{"a": 1}')] == [True, False]


def test_arguments_are_an_object_whatever_the_schema_leaves_open():
    constraint = hr.tool_calls([{"name": "f", "parameters": {"properties": {"a": {"$ref": "#"}}}}])
    assert constraint.matches(hermes("f", '{"a": 1}'))
    assert not constraint.matches(hermes("f", "1"))


def test_each_schema_is_its_own_document():
    def tool(kind):
        properties = {"a": {"$ref": "#/$defs/a"}}
        return {
            "name": kind,
            "parameters": {"type": "object", "properties": properties, "$defs": {"a": {"type": kind}}},
        }

    constraint = hr.tool_calls([tool("null"), tool("integer")])
    assert constraint.matches(hermes("null", '{"a": null}') + hermes("integer", '{"a": 1}'))
    assert not constraint.matches(hermes("null", '{"a": 1}'))


@pytest.mark.parametrize(
    ("tools", "message"),
    [
        ([], "at least one"),
        ({"name": "f"}, "must be a list"),
        (["f"], r"tools\[0\]: expected a definition"),
        ([{"name": "f"}, {"name": "f"}], r"tools\[1\] \(f\): another tool"),
        ([{"name": 'a"b'}], "needs a name"),
        ([lambda: None], "needs a name"),
        ([{"type": "web_search"}], "web_search"),
        ([{"name": "f", "parameters": {"type": "string"}}], r"tools\[0\] \(f\).*object"),
        (
            [{"name": "f", "parameters": {"properties": {"a": {"type": "int"}}}}],
            r"\(f\): #/properties/a/type",
        ),
        ([divmod], "cannot be passed by name"),
    ],
)
def test_a_bad_tool_is_refused_by_place(tools, message):
    with pytest.raises(hr.ConstraintError, match=message):
        hr.tool_calls(tools)
