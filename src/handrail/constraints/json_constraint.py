"""JSON that a schema accepts."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any, Literal

from handrail.constraints.base import Constraint, Setting, Span
from handrail.constraints.schema.json_text import load_json
from handrail.constraints.schema.liveness import Catalogue
from handrail.constraints.schema.normalise import Normaliser
from handrail.constraints.schema.part import JsonPart
from handrail.constraints.schema.policy import COMPACT, FLEXIBLE, Policy
from handrail.constraints.schema.reader import Reader
from handrail.constraints.schema.source import Source
from handrail.engine.logits import allocate_mask
from handrail.engine.threads import Part
from handrail.engine.vocabulary import REHEARSALS, Vocabulary
from handrail.errors import ConstraintError, HandrailError, LimitError
from handrail.limits import SOURCE_CHARACTERS

_WIDEST_INDENT = 16


class JsonSchema(Constraint):
    _begins_with_break = _ends_with_break = True
    _is_json = True

    def __init__(self, schema: Any, documents: Mapping[str, Any], options: dict[str, Any]) -> None:
        self._decode: Callable[[str], Any] = load_json
        takes_undeclared_keys = options["undeclared_keys"] is not False
        given = None
        if isinstance(schema, str):
            schema = _read_json(schema)
        elif not isinstance(schema, dict | bool):
            from handrail.constraints.python_types import describe_type

            given = schema
            schema, self._decode = describe_type(schema)
            takes_undeclared_keys = options["undeclared_keys"] is True
        source = Source(schema, dict(documents))
        super().__init__(
            json_schema, source.root if given is None else given, documents=source.documents, **options
        )
        self._source = source
        self._policy = (
            options["key_order"] == "declared",
            _indent(options["whitespace"]),
            takes_undeclared_keys,
        )
        self._root = Reader(source).read()
        self._normaliser = Normaliser()
        self._machine()

    def _build(self, setting: Setting) -> Part:
        return setting.set_apart(
            JsonPart(Catalogue(self._normaliser, Policy(*self._policy, setting.ban)), self._root)
        )

    def _why_empty(self, specials: frozenset[str] | None) -> str:
        from handrail.constraints.schema.clashes import explain

        def is_satisfiable(reader: Reader) -> bool:
            return JsonPart(Catalogue(Normaliser(), Policy(*self._policy, None)), reader.read()).is_live()

        return f"the schema is unsatisfiable: {explain(self._source, is_satisfiable)}"

    def _value(self, text: str) -> Any:
        return self._decode(text)

    def json_spans(self, text: str) -> list[Span]:
        return [(0, len(text))]


def _read_json(text: str) -> Any:
    if len(text) > SOURCE_CHARACTERS:
        raise LimitError(f"the schema has over {SOURCE_CHARACTERS:,} characters (SOURCE_CHARACTERS)")
    try:
        return load_json(text.removeprefix("\ufeff"), parse_float=Decimal)
    except (ValueError, ArithmeticError) as error:
        raise ConstraintError(f"the schema is not JSON: {error}") from None


def _indent(whitespace: object) -> int:
    if whitespace in ("flexible", "compact"):
        return FLEXIBLE if whitespace == "flexible" else COMPACT
    if type(whitespace) is int and 0 <= whitespace <= _WIDEST_INDENT:
        return whitespace
    raise ConstraintError(
        f"whitespace must be 'flexible', 'compact' or an indent of 0 to {_WIDEST_INDENT} spaces"
    )


def json_schema(
    schema: Any,
    key_order: Literal["declared", "any"] = "declared",
    *,
    whitespace: Literal["flexible", "compact"] | int = "flexible",
    undeclared_keys: bool | None = None,
    documents: Mapping[str, Any] | None = None,
) -> Constraint:
    """JSON that meets a schema, given as a dict, a bool, JSON text, a Pydantic model or a Python type.

    `undeclared_keys=False`, the default for Python types, forbids keys that no keyword speaks of in an
    object that declares some. `documents` maps URIs to the schemas that references name.
    """
    if key_order not in ("declared", "any"):
        raise ConstraintError(f"key_order must be 'declared' or 'any', not {key_order!r}")
    options = {"key_order": key_order, "whitespace": whitespace, "undeclared_keys": undeclared_keys}
    return JsonSchema(schema, documents or {}, options)


def _rehearse(vocab: Vocabulary) -> None:
    """Scan strings, numbers and punctuation, by writing a value of each kind in the usual layouts."""
    kinds = {"string": "a", "integer": 10, "number": -0.5, "boolean": True, "array": ["b", "c"]}
    schema = {"properties": {kind: {"type": kind} for kind in kinds}, "required": list(kinds)}
    value = kinds | {"other": {"a": None}}
    constraint, bitmask = json_schema(schema), allocate_mask(1, vocab.size)
    for text in (json.dumps(value), json.dumps(value, indent=2)):
        matcher = constraint.matcher(vocab)
        with suppress(HandrailError):  # not every vocabulary can spell JSON
            for token in vocab.encode(text.encode()):
                matcher.fill_mask(bitmask)
                matcher.advance(token)


REHEARSALS.append(_rehearse)
