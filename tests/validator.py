"""The `jsonschema` package as an oracle, with exact arithmetic and ECMA-262's meaning for patterns."""

import json
from contextlib import ExitStack
from decimal import Decimal
from functools import cache
from types import SimpleNamespace
from unittest import mock

import jsonschema
import regex

_ECMA = {
    "$": r"\Z",
    ".": r"[^\n\r\u2028\u2029]",
    "[^]": r"[\s\S]",
    r"\S": r"[^\t-\r\p{Zs}\u2028\u2029\ufeff]",
}
_ECMA |= {r"\s": _ECMA[r"\S"].replace("^", ""), r"\d": "[0-9]", r"\w": "[0-9A-Z_a-z]"}
_ECMA |= {r"\D": "[^0-9]", r"\W": "[^0-9A-Z_a-z]", r"\b": r"(?a:\b)", r"\B": r"(?a:\B)"}


def _translate(match):
    if not match[0].startswith("[") or match[0] in _ECMA:
        return _ECMA.get(match[0], match[0])
    inside = regex.sub(
        r"\\.|[\[&|~]|-(?=-|\\[dsw])|(?<=\\[dsw])-",
        lambda part: "\\" + part[0] if len(part[0]) == 1 else _ECMA.get(part[0].replace("b", ""), part[0]),
        match[0][1:],
    )
    return "[" + inside


@cache
def _compile(pattern):
    return regex.compile(regex.sub(r"\\.|\[(?:\\.|[^\]\\])*\]|[$.]", _translate, pattern), regex.V1)


def _multiple_of(validator, step, value, schema):
    if validator.is_type(value, "number"):
        (top, bottom), (step_top, step_bottom) = value.as_integer_ratio(), step.as_integer_ratio()
        if top * step_bottom % (bottom * step_top):
            yield jsonschema.ValidationError("not a multiple")


def _no_repeats(pairs):
    assert len(dict(pairs)) == len(pairs), "a key is repeated"
    return dict(pairs)


def _read(text):
    return json.loads(text, parse_float=Decimal, object_pairs_hook=_no_repeats)


def _is_whole(checker, value):
    return not isinstance(value, bool) and isinstance(value, int | Decimal) and value == int(value)


@cache
def _exact(draft):
    checker = draft.TYPE_CHECKER
    checker = checker if draft is jsonschema.Draft4Validator else checker.redefine("integer", _is_whole)
    return jsonschema.validators.extend(draft, {"multipleOf": _multiple_of}, type_checker=checker)


def first_error(schema, text):
    """Why the text is not valid, or None."""
    schema = _read(json.dumps(schema))
    draft = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    if isinstance(schema, dict):
        schema.pop("$schema", None)  # or a reference to the root would bring back the stock validator
    patterns = SimpleNamespace(search=lambda pattern, string: _compile(pattern).search(string, timeout=1))
    with ExitStack() as stack:
        for module in ("_keywords", "_legacy_keywords", "_utils"):
            stack.enter_context(mock.patch(f"jsonschema.{module}.re", patterns))
        validator = _exact(draft)(schema, format_checker=jsonschema.Draft202012Validator.FORMAT_CHECKER)
        error = next(validator.iter_errors(_read(text)), None)
    return error and f"{error.json_path}: {error.message}"
