"""Schemas for Pydantic models and Python types, narrowed to what Pydantic then accepts."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic import EncodedStr, PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from handrail.constraints.schema.formats import CLOCK, DATE
from handrail.errors import ConstraintError, HandrailError

Schema = dict[str, Any]
_FRACTIONAL_KEY = r"^(0|-?[1-9][0-9]{0,14})(\.[0-9]{0,8}[1-9])?$"
_LISTED_KEYS = 1000
_KEY_PATTERNS = {
    "float": _FRACTIONAL_KEY,
    "decimal": _FRACTIONAL_KEY,
    "bool": "^(true|false)$",
}
_HOST_AND_PORT = r"([a-z0-9]+(-[a-z0-9]+)*\.)*[a-z][a-z0-9]*(-[a-z0-9]+)*(:[0-9]{1,4})?([/?#]|$)"
_LABEL = "[A-Za-z0-9]{1,30}(-[A-Za-z0-9]{1,15}){0,2}"
_SPECIAL_USE = r"\.(arpa|invalid|local|localhost|onion|test)$"
# Formats of Pydantic's own, or that it reads more strictly than the standard does.
_FORMATS: dict[object, Schema] = {
    **{
        f"uuid{version}": {"format": "uuid", "pattern": f"^.{{14}}{version}.{{4}}[89abAB]"}
        for version in range(1, 9)
    },
    "email": {
        "pattern": rf"^[\w.+-]{{1,64}}@({_LABEL}\.){{1,3}}[a-z]{{2,24}}$",
        "maxLength": 254,
        "not": {"pattern": _SPECIAL_USE},
    },
    "ipvanyaddress": {"anyOf": [{"format": "ipv4"}, {"format": "ipv6"}]},
    "base64": {"pattern": "^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$"},
    "base64url": {"pattern": r"^([\w-]{4})*([\w-]{2}==|[\w-]{3}=)?$"},
}
_UNENFORCEABLE_FORMATS = {
    "name-email",
    "file-path",
    "directory-path",
    "multi-host-uri",
    "zoneinfo",
    "fraction",
} | {f"ipv{version}{kind}" for version in ("4", "6", "any") for kind in ("network", "interface")}
_BOUNDS = ("gt", "ge", "lt", "le")
_LENGTHS = ("min_length", "max_length")
_NUMBER_RULES = (*_BOUNDS, "multiple_of")
_DECIMAL_RULES = (*_NUMBER_RULES, "max_digits", "decimal_places")
_FLOAT_DIGITS = 15
# The rules that are enforced on each type of Pydantic's core schemas.
_RULES = {
    "int": _NUMBER_RULES,
    "float": _NUMBER_RULES,
    "decimal": _DECIMAL_RULES,
    "str": (*_LENGTHS, "pattern"),
    **dict.fromkeys(("bytes", "list", "tuple", "set", "frozenset", "dict", "url"), _LENGTHS),
}
# Where a core schema that only wraps another keeps the one that reads JSON.
_WRAPPED = {
    **dict.fromkeys(("function-before", "function-after", "function-wrap", "nullable", "default"), "schema"),
    "json-or-python": "json_schema",
    "lax-or-strict": "lax_schema",
}
_ESCAPE_OR_CLASS = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]", re.DOTALL)
# Nested and POSIX classes, set operations, a leading "]" and word edges, which JSON Schema reads otherwise.
_RUST_SYNTAX = re.compile(r"\[(?:\\.|[^\\])*?(?:\[|&&|--|~~)|\[\^?\]|\\[<>]")
_NOT_ASCII = r"[^\x00-\x7f]"
_SPACE = r"[\s\x85]"


def _unenforceable(what: str) -> ConstraintError:
    return ConstraintError(f"{what} cannot be enforced while generating")


def _both(described: Schema, rule: Schema) -> Schema:
    rules = described.get("allOf", [])
    return described if rule in rules else described | {"allOf": [*rules, rule]}


def _without(described: Schema, pattern: str) -> Schema:
    return _both(described, {"not": {"pattern": pattern}})


def _refuse_any(schema: Any, names: tuple[str, ...]) -> None:
    for name in names:
        if schema.get(name) is not None:
            raise _unenforceable(f"{name}={schema[name]!r} on this {schema['type']}")


def _choices(union: Any) -> list[Any]:
    return [choice[0] if isinstance(choice, tuple) else choice for choice in union["choices"]]


def _with_rule(schema: Any, name: str, value: Any) -> Any:
    """Moves a rule that Pydantic checks after a validator or union onto the types beneath."""
    kind = schema["type"]
    schema = {key: held for key, held in schema.items() if key != "ref"}  # others share the original
    if kind in _WRAPPED:
        return schema | {_WRAPPED[kind]: _with_rule(schema[_WRAPPED[kind]], name, value)}
    if kind == "union":
        return schema | {"choices": [_with_rule(choice, name, value) for choice in _choices(schema)]}
    if kind == "chain":
        return schema | {"steps": [_with_rule(schema["steps"][0], name, value), *schema["steps"][1:]]}
    held = schema.get(name, value)
    if name not in _RULES.get(kind, ()) or (name in ("pattern", "multiple_of") and held != value):
        raise _unenforceable(f"{name}={value!r} on this {kind}")
    tighter = max if name in ("gt", "ge", "min_length") else min
    return schema | {name: value if held == value else tighter(held, value)}


def _with_late_rules(schema: Any) -> Any:
    """Reads the validators of Pydantic's own, of which its JSON Schema says nothing."""
    function = schema.get("function")
    function = function["function"] if isinstance(function, dict) else function
    if getattr(function, "__name__", None) == "import_string":
        raise ConstraintError("ImportString is refused, since it would import whatever the output names")
    if isinstance(getattr(function, "__self__", None), EncodedStr):
        raise _unenforceable("an encoded string")
    if isinstance(function, partial) and str(function.func.__module__).startswith("pydantic."):
        for name in function.keywords.keys() & {*_DECIMAL_RULES, *_LENGTHS}:
            schema = schema | {"schema": _with_rule(schema["schema"], name, function.keywords[name])}
    return schema


def _disputed_characters(pattern: str) -> list[str]:
    """Patterns for characters that JSON Schema's classes could let in and Pydantic's Unicode ones not."""
    used, negated = set[str](), set[str]()
    for piece in _ESCAPE_OR_CLASS.findall(pattern):
        if _RUST_SYNTAX.match(piece):
            raise _unenforceable(f"{piece!r} in the pattern {pattern!r}")
        letters = re.findall(r"\\(.)", piece)
        used.update(letters)
        if piece.startswith("[^") or "(?!" in pattern or "(?<!" in pattern:
            negated.update(letters)
    disputes = {
        r"[^\P{Nd}0-9]": "D" in used or "d" in negated,
        _NOT_ASCII: used & set("WbB") or "w" in negated,
        r"[\x1c-\x1f\x85\ufeff]": used & set("sS"),
    }
    return [characters for characters, is_disputed in disputes.items() if is_disputed]


def _integer_keys(schema: Any) -> Schema:
    _refuse_any(schema, ("multiple_of",))
    low = max(schema.get("ge", -math.inf), schema.get("gt", -math.inf) + 1)
    high = min(schema.get("le", math.inf), schema.get("lt", math.inf) - 1)
    if high - low < _LISTED_KEYS:
        return {"enum": [str(key) for key in range(math.ceil(low), math.floor(high) + 1)]}
    if low not in (-math.inf, 0, 1) or high not in (-1, 0, math.inf):
        raise _unenforceable(f"a range of {low} to {high} on dict keys")
    digits = "[1-9][0-9]{0,17}"
    forms = {f"-{digits}": low < 0, "0": low <= 0 <= high, digits: high > 0}
    return {"pattern": f"^({'|'.join(form for form, is_in_range in forms.items() if is_in_range)})$"}


def _without_zone(schema: Any, described: Schema, name: str) -> Schema:
    _refuse_any(schema, (*_BOUNDS, "now_op"))
    if schema.get("tz_constraint") != "naive":
        return described
    day, clock = f"{DATE}T", rf"{CLOCK}:[0-5]\d(\.\d{{1,6}})?"
    return {"type": "string", "pattern": f"^{day if name == 'datetime' else ''}{clock}$"}


class _Narrowed(GenerateJsonSchema):
    def definitions_schema(self, schema: Any) -> Schema:
        self._shared = {shared["ref"]: shared for shared in schema["definitions"]}
        return super().definitions_schema(schema)

    def _unwrapped(self, schema: Any) -> Any:
        while schema["type"] in _WRAPPED or schema["type"] == "definition-ref":
            schema = _with_late_rules(schema)
            inner = _WRAPPED.get(schema["type"])
            schema = schema[inner] if inner else self._shared[schema["schema_ref"]]
        return schema

    def generate_inner(self, schema: Any) -> Schema:
        self._check_alias(schema.get("validation_alias"))
        described = super().generate_inner(_with_late_rules(schema))
        name = described.get("format")
        if name in _UNENFORCEABLE_FORMATS:
            raise _unenforceable(f"Pydantic's format {name!r}")
        return _both(described, _FORMATS[name]) if name in _FORMATS else described

    def _check_alias(self, alias: Any) -> None:
        if not isinstance(alias, list) or any(isinstance(path, list) and len(path) == 1 for path in alias):
            return
        if not any(self._config.config_dict.get(key) for key in ("populate_by_name", "validate_by_name")):
            raise _unenforceable(f"the alias path {alias}")

    def chain_schema(self, schema: Any) -> Schema:
        first, *later = schema["steps"]
        for step in map(self._unwrapped, later):
            if "pattern" in step:
                first = _with_rule(first, "pattern", step["pattern"])
        return self.generate_inner(first)

    def tagged_union_schema(self, schema: Any) -> Schema:
        """Pydantic needs the tag to pick a member, even if the members give it a default."""
        described, tag = super().tagged_union_schema(schema), schema["discriminator"]
        if isinstance(tag, list):  # the paths of the field's name and of its alias
            tag = described.get("discriminator", {}).get("propertyName", tag[-1][0])
        return described | {"required": [tag]} if isinstance(tag, str) else described

    def complex_schema(self, schema: Any) -> Schema:
        raise _unenforceable("a complex number")

    def json_schema(self, schema: Any) -> Schema:
        raise _unenforceable("JSON inside a string")

    def str_schema(self, schema: Any) -> Schema:
        described = super().str_schema(schema)
        if getattr(schema.get("pattern"), "flags", 0) & re.VERBOSE:
            raise _unenforceable("a pattern compiled with re.VERBOSE")
        unwanted = _disputed_characters(described.get("pattern", ""))
        is_stripped = schema.get("strip_whitespace", self._config.str_strip_whitespace)
        if is_stripped and described.keys() & {"minLength", "pattern"}:  # these apply to what is left
            unwanted.append(f"^{_SPACE}|{_SPACE}$")
        return _without(described, "|".join(unwanted)) if unwanted else described

    def bytes_schema(self, schema: Any) -> Schema:
        if self._config.val_json_bytes != "utf8":
            raise _unenforceable(f"val_json_bytes={self._config.val_json_bytes!r}")
        described = super().bytes_schema(schema)
        return _without(described, _NOT_ASCII) if "max_length" in schema else described

    def set_schema(self, schema: Any) -> Schema:
        described = super().set_schema(schema)
        member = self._unwrapped(schema.get("items_schema", {"type": "any"}))
        if member["type"] in ("list", "set", "dict", "typed-dict") or not member.get("cls", object).__hash__:
            raise ConstraintError("the members of a set must be hashable")
        scalars = {"items": {"type": ["string", "number", "boolean", "null"]}}
        return described | scalars if member["type"] == "any" else described

    frozenset_schema = set_schema

    def float_schema(self, schema: Any) -> Schema:
        described = super().float_schema(schema)
        for exclusive, inclusive, towards in (
            ("exclusiveMinimum", "minimum", 1),
            ("exclusiveMaximum", "maximum", -1),
        ):
            if (
                described.get(exclusive) and inclusive not in described
            ):  # so that no value rounds onto the bound
                described[inclusive] = math.nextafter(described[exclusive], towards * math.inf)
        return described

    def decimal_schema(self, schema: Any) -> Schema:
        names = {"gt": "exclusiveMinimum", "ge": "minimum", "lt": "exclusiveMaximum", "le": "maximum"}
        rules = {
            keyword: schema[name]
            for name, keyword in (names | {"multiple_of": "multipleOf"}).items()
            if name in schema
        }
        digits, places = schema.get("max_digits"), schema.get("decimal_places")
        most_places = min(digits or math.inf, 6) if places is None else places
        forms: list[Schema] = []
        # Pydantic reads a JSON number through a float, so more places leave fewer whole digits.
        for used in sorted({min(tier, most_places) for tier in (0, 2, 6, most_places)}):
            limit = float(f"1e{min(_FLOAT_DIGITS - used, (digits or math.inf) - (places or used))}")
            step = float(f"1e-{used}")
            forms.append(
                {"type": "number", "exclusiveMinimum": -limit, "exclusiveMaximum": limit, "multipleOf": step}
            )
        if digits and digits > max(_FLOAT_DIGITS, most_places) and not rules:
            fraction = rf"(\.[0-9]{{1,{most_places}}})?" if most_places else ""
            pattern = f"^-?(0|[1-9][0-9]{{0,{digits - most_places - 1}}}){fraction}$"
            forms.append({"type": "string", "pattern": pattern})
        if digits is not None and digits == places:  # Pydantic counts a whole digit in zero
            rules["not"] = {"const": 0}
        return rules | {"anyOf": forms}

    def date_schema(self, schema: Any) -> Schema:
        _refuse_any(schema, (*_BOUNDS, "now_op"))
        return super().date_schema(schema)

    def time_schema(self, schema: Any) -> Schema:
        return _without_zone(schema, super().time_schema(schema), "time")

    def datetime_schema(self, schema: Any) -> Schema:
        return _without_zone(schema, super().datetime_schema(schema), "datetime")

    def timedelta_schema(self, schema: Any) -> Schema:
        _refuse_any(schema, _BOUNDS)
        return {"type": "string", "format": "duration", "pattern": "^[A-Z]+([0-9]{1,5}[A-Z]+)+$"}

    def url_schema(self, schema: Any) -> Schema:
        schemes = "|".join(map(re.escape, schema.get("allowed_schemes") or ["[a-z]+"])).replace(
            r"\[a\-z\]\+", "[a-z]+"
        )
        return super().url_schema(schema) | {
            "pattern": f"^(?!file:)({schemes})://{_HOST_AND_PORT}|^(?=({schemes}):)file:///"
        }

    def dict_schema(self, schema: Any) -> Schema:
        described = super().dict_schema(schema)
        if "patternProperties" in described:
            described.setdefault("additionalProperties", False)
        keys = self._keys(schema.get("keys_schema", {"type": "any"}))
        return described if keys in ({}, {"type": "string"}) else described | {"propertyNames": keys}

    counter_schema = frozendict_schema = ordered_dict_schema = dict_schema

    def _keys(self, schema: Any) -> Schema:
        """The strings that Pydantic reads as this type of key."""
        key = self._unwrapped(schema)
        kind = key["type"]
        if kind == "union":
            return {"anyOf": [self._keys(choice) for choice in _choices(key)]}
        if kind == "int":
            return _integer_keys(key)
        if kind in _KEY_PATTERNS:
            _refuse_any(key, _DECIMAL_RULES)
            return {"pattern": _KEY_PATTERNS[kind]}
        if kind == "enum" and (
            key.get("sub_type") == "int" or all(isinstance(member.value, str) for member in key["members"])
        ):
            return {"enum": [str(member.value) for member in key["members"]]}
        if kind not in ("any", "str") and self.generate_inner(key).get("type") != "string":
            raise _unenforceable(f"a dict key of this {kind} type")
        return self.generate_inner(schema)


def describe_type(annotation: Any) -> tuple[Schema, Callable[[str], Any]]:
    """The type's JSON Schema, and the function that reads valid output as the type."""
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(annotation)
        schema = adapter.json_schema(schema_generator=_Narrowed)
    except (PydanticUserError, TypeError, NameError) as error:
        reason = str(error).splitlines()[0]
        raise ConstraintError(
            f"{annotation!r} is not a schema or a type with a JSON form: {reason}"
        ) from None
    for model in (schema, *schema.get("$defs", {}).values()):
        if model.get("properties") == {}:  # an object that declares no key would take any
            model.setdefault("additionalProperties", False)

    def decode(text: str) -> Any:
        try:
            return adapter.validate_json(text)
        except ValidationError as error:
            first = error.errors()[0]
            place = "".join(f"/{step}" for step in first["loc"])
            raise HandrailError(
                f"the output meets the schema, but a validator refused #{place}: {first['msg']}"
            ) from error

    return schema, decode
