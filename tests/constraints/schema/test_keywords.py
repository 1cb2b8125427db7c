"""One table for each family of keywords: a schema, texts that it takes, and texts that it refuses."""

import json
import random
import re

import jsonschema
import pytest

import handrail as hr
from tests.oracles import VOCAB, after, allowed, walk

D4, D7 = "http://json-schema.org/draft-04/schema#", "http://json-schema.org/draft-07/schema#"
D2019 = "https://json-schema.org/draft/2019-09/schema"
ABC = {"properties": dict.fromkeys("abc", True), "required": ["c", "a"]}
LIST = {"$id": "list", "items": {"$dynamicRef": "#item"}, "$defs": {"any": {"$dynamicAnchor": "item"}}}

NUMBERS = [
    ({"type": "integer"}, ["-0", "7", "9" * 100], ["1.0", "1e2", "01", "9" * 101]),
    (
        {"type": "number"},
        ["1.7976931348623157e+308", "5e-324", "12.5E-07"],
        ["1e309", "1e", "1." + "0" * 101],
    ),
    ({"multipleOf": 0.01}, ["0.07", "19.990", "3"], ["0.075", "1e-3"]),
    ({"multipleOf": 2.5, "exclusiveMinimum": 0, "maximum": 10}, ["2.5", "10.0"], ["0", "12.5", "3"]),
    (
        {"exclusiveMinimum": 0, "exclusiveMaximum": 1e-06},
        ["1e-07", "0.0000009"],
        ["0", "-0.0", "1e-06", "0.0e0"],
    ),
    ({"minimum": 1e20}, ["1e+20", "1" + "0" * 20], ["9.9e19", "9" * 20]),
    ({"$schema": D4, "minimum": 1, "exclusiveMinimum": True}, ["1.01"], ["1", "1.0"]),
    ({"enum": [1, 2.5]}, ["1", "1.0", "2.50"], ["true", "2.51", "1.0000"]),
    ({"not": {"type": "integer"}, "type": "number"}, ["0.5"], ["1", "1.0", "1e0"]),
    ('{"const": 0.10000000000000000001}', ["0.10000000000000000001"], ["0.1"]),
]
STRINGS = [
    ({"maxLength": 1}, ['"😀"', r'"\ud83d\ude00"', r'"\/"'], [r'"\ud83d"', r'"\ude00"', '"ab"']),
    ({"pattern": r"^\p{Lu}\b(?!-).$"}, ['"A."'], ['"A-"', '"Ab"', '"a."']),
    ({"pattern": r"^\d\w\s$"}, [r'"1a\u00a0"'], ['"٣a "', '"1é "', r'"1a \n"']),
    ({"const": "é/\n"}, ['"é/\\n"', r'"\u00E9/\u000a"'], [r'"é\/\n"']),
    ({"format": "date"}, ['"2024-02-29"', '"2000-02-29"'], ['"1900-02-29"', '"2023-04-31"', '"0000-01-01"']),
    ({"format": "date", "pattern": "-02-", "not": {"pattern": "[0-8]$"}}, ['"2023-02-19"'], ['"2023-02-29"']),
    ({"format": "no-such-format"}, ['"x"'], []),
]
OBJECTS = [
    (ABC, ['{"a":1,"c":1}', '{"b":1,"a":1,"c":1,"z":1}'], ['{"c":1,"a":1}', '{"z":1,"a":1,"c":1}']),
    ({}, [r'{"a":1,"\u0062":1}', r'{"\"":1,"\\":1}'], [r'{"a":1,"\u0061":1}', r'{"\"":1,"\u0022":1}']),
    ({"properties": {"a": {"type": "null"}}}, ['{"ab":1}'], [r'{"\u0061":1}', '{"a":null,"a":null}']),
    ({"patternProperties": {"a": {"minimum": 1}, "b": {"maximum": 2}}}, ['{"ab":2,"a":3}'], ['{"ab":3}']),
    ({"dependencies": {"a": ["b"], "b": {"required": ["c"]}}}, ['{"a":1,"c":1,"b":1}'], ['{"a":1,"b":1}']),
    ({"allOf": [ABC, {"properties": {"c": True, "a": True}}]}, ['{"a":1,"c":1}'], ['{"a":1}']),
    ({"type": "string", "nullable": True}, ["null", '""'], ["1"]),
]
REFERENCES = [
    ({"anyOf": [{"minimum": 1}], "items": [{"$ref": "#/anyOf/0"}]}, ["[1]"], ["[0]"]),
    (
        {
            "$schema": D7,
            "dependencies": {"a": {"$id": "#x", "const": 1}, "b": ["a"]},
            "items": {"$ref": "#x"},
        },
        ["[1]"],
        ["[2]"],
    ),
    ({"definitions": {"a": {"$id": "#x", "const": 1}}, "$ref": "#x"}, ["1"], ["2"]),
    (
        {"oneOf": [{"const": f"c{n}"} for n in range(500)] + [{"enum": ["c7", 1]}, {"const": 1.0}]},
        ['"c8"'],
        ['"c7"', "1"],
    ),
    (
        {"$schema": D7, "$ref": "#/definitions/a~1b", "maximum": 0, "definitions": {"a/b": {"minimum": 1}}},
        ["2"],
        ["0"],
    ),
    ({"$ref": "#a", "maximum": 1, "$defs": {"x": {"$anchor": "a", "minimum": 1}}}, ["1"], ["0", "2"]),
    ({"$ref": "list", "$defs": {"l": LIST, "i": {"$dynamicAnchor": "item", "const": 1}}}, ["[1]"], ["[2]"]),
    (
        {"$schema": D2019, "$recursiveAnchor": True, "items": {"$recursiveRef": "#"}, "maxItems": 1},
        ["[[]]"],
        ["[[1,2]]"],
    ),
    ({"$ref": D7}, ['{"minLength":1}'], ['{"minLength":-1}']),
    ({"$schema": D4, "const": 1, "contains": False}, ["2", "[]"], []),
]


@pytest.mark.parametrize(("schema", "valid", "invalid"), NUMBERS + STRINGS + OBJECTS + REFERENCES)
def test_keywords(schema, valid, invalid):
    constraint = hr.json_schema(schema)
    assert [text for text in valid + invalid if constraint.matches(text)] == valid


@pytest.mark.parametrize("name", sorted(jsonschema.Draft202012Validator.FORMAT_CHECKER.checkers))
def test_formats_give_only_what_an_independent_checker_accepts(name):
    constraint = hr.json_schema({"type": "string", "format": name})
    for seed in range(3):
        value = json.loads(walk(constraint, random.Random(seed), steps=12))
        value = re.sub("[^\0-\uffff]", "é", value) if "iri" in name else value  # its checker stops there
        assert jsonschema.Draft202012Validator.FORMAT_CHECKER.conforms(value, name), value


def test_other_documents_are_supplied_and_never_fetched():
    schema = {"$ref": "https://example.com/age#/$defs/adult"}
    constraint = hr.json_schema(
        schema, documents={"https://example.com/age": {"$defs": {"adult": {"minimum": 18}}}}
    )
    assert constraint.matches("18") and not constraint.matches("17")
    with pytest.raises(hr.ConstraintError, match="nothing is fetched"):
        hr.json_schema(schema)


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"properties": {"a/b": {"type": "text"}}}, "#/properties/a~1b/type: 'text' is not a JSON type"),
        ({"items": {"minLength": -1}}, "#/items/minLength: must be a whole number"),
        ({"anyOf": [{}, 3]}, "#/anyOf/1: a schema must be"),
        ({"not": {"pattern": r"(a)\1"}}, "#/not/pattern: backreferences are not supported"),
        ({"$ref": "#/$defs/gone"}, "#/$ref: cannot resolve"),
        ({"allOf": [{"$ref": "#"}]}, "references loop"),
        ({"$schema": "http://json-schema.org/draft-03/schema#"}, "#/$schema:"),
        ({"const": float("nan")}, "#/const:"),
        ("{", "the schema is not JSON"),
        (False, "the schema is false"),
        (
            {"type": "integer", "minimum": 3, "multipleOf": 1, "maximum": 2},
            "all of #/type, #/minimum, #/maximum",
        ),
        (
            {"type": "object", "required": ["a"], "properties": {"a": {"$ref": "#"}}},
            "all of #/type, #/required",
        ),
    ],
)
def test_refusals_name_the_place(schema, message):
    with pytest.raises(hr.ConstraintError, match=re.escape(message)):
        hr.json_schema(schema)


@pytest.mark.parametrize(
    "options",
    [{}, {"separators": (",", ":")}, {"indent": 4}, {"indent": "\t"}, {"separators": (" , ", " : ")}],
)
def test_the_usual_spellings_pass(options):
    value = {"a": [{"é": [], "b": {}}, 1e-07, None]}
    for _ in range(12):
        value = [value]
    assert hr.json_schema(True).matches(json.dumps(value, **options))


def test_whitespace_is_bounded():
    constraint = hr.json_schema(True)
    assert not any(map(constraint.matches, [" 1", "1 ", f"[{' ' * 200}]", "[" + "\n" * 9 + "1]"]))


def test_whitespace_options_leave_one_layout():
    value = {"a": [1, {"b": None}, []], "c": {}}
    texts = [json.dumps(value), json.dumps(value, separators=(",", ":")), json.dumps(value, indent=2)]
    assert [hr.json_schema(True, whitespace="compact").matches(text) for text in texts] == [
        False,
        True,
        False,
    ]
    assert [hr.json_schema(True, whitespace=2).matches(text) for text in texts] == [False, False, True]


def test_undeclared_keys_can_be_forbidden_where_the_schema_is_silent():
    schema = {"properties": {"a": {"additionalProperties": {"type": "null"}, "properties": {"b": True}}}}
    constraint = hr.json_schema(schema, undeclared_keys=False)
    assert constraint.matches('{"a":{"x":null}}') and not constraint.matches('{"x":null}')


def test_a_dead_option_is_never_offered():
    schema = {
        "properties": {"a": {"type": "string", "minLength": 2, "pattern": "^.$"}},
        "additionalProperties": False,
    }
    assert ord('"') not in allowed(after(hr.json_schema(schema), "{"))
    assert ord(",") not in allowed(
        after(hr.json_schema({"items": {"type": "boolean"}, "uniqueItems": True}), "[true,false")
    )


def test_exactness_is_reported():
    assert hr.json_schema({"items": {"type": "string"}, "uniqueItems": True}).is_exact
    assert not hr.json_schema(
        {"properties": {"a": {"items": {"type": "object"}, "uniqueItems": True}}}
    ).is_exact


def test_logic_too_large_to_multiply_out_is_checked_as_the_value_closes():
    pairs = [{"anyOf": [{"required": [f"a{n}"]}, {"required": [f"b{n}"]}]} for n in range(30)]
    constraint = hr.json_schema({"type": "object", "allOf": pairs}, key_order="any")
    value = {f"{'ab'[n % 2]}{n}": 0 for n in range(30)}
    assert not constraint.is_exact and constraint.matches(json.dumps(value))
    del value["b29"]
    assert ord("}") not in allowed(after(constraint, json.dumps(value)[:-1]))


def test_ambiguous_branches_share_threads():
    schema = {"type": "integer"}
    definitions = {"0": schema}
    for depth in range(1, 31):
        inner = {"properties": {"x": {"$ref": f"#/$defs/{depth - 1}"}}, "required": ["x"], "type": "object"}
        definitions[str(depth)] = {"anyOf": [inner, inner | {"maxProperties": 5}]}
    matcher = after(
        hr.json_schema({"$ref": "#/$defs/30", "$defs": definitions}), '{"x":' * 30 + "1" + "}" * 29
    )
    assert ord("}") in allowed(matcher, VOCAB)


def test_changing_the_schema_afterwards_changes_nothing():
    schema = {"properties": {"a": {"enum": ["x"]}}}
    constraint = hr.json_schema(schema)
    schema["properties"]["a"]["enum"][0] = "y"
    assert constraint.matches('{"a":"x"}') and not constraint.matches('{"a":"y"}')
