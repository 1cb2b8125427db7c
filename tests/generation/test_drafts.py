import json
import re
import string

import pytest

import handrail as hr
from tests.generation.tables import scripted_model

INNER = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
SCHEMA = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "home": INNER, "age": {"type": "integer"}},
    "required": ["name", "home", "age"],
}
VALUE = {"name": "Ada", "home": {"city": "Leeds"}, "age": 7}


def passes_with_and_without_drafts(script, constraint):
    counts, results = [], []
    for draft in (True, False):
        model = scripted_model((1, script), tokens=string.printable)
        results.append(model.generate("", constraint, draft=draft))
        counts.append(model.backend.passes)
    assert results[0] == results[1]
    assert results[0].text == "".join(script)
    return counts


@pytest.mark.parametrize("style", [{"indent": 2}, {"indent": "\t"}, {"indent": 4}, {}, {"separators": ",:"}])
def test_keys_and_layout_are_drafted_in_any_style(style):
    script = re.findall(r"\w+|.", json.dumps(VALUE, **style), re.DOTALL)
    drafted, plain = passes_with_and_without_drafts(script, hr.json_schema(SCHEMA))
    assert drafted < plain / 2.5


def test_forced_bytes_are_drafted():
    assert passes_with_and_without_drafts(list("abcdefgh"), hr.regex("abcdefg[hi]")) == [2, 9]


def test_repeated_prose_is_drafted():
    drafted, plain = passes_with_and_without_drafts([" one", " two", " three"] * 8, None)
    assert drafted < plain / 2
