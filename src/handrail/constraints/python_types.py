"""Schemas for Pydantic models and Python types, narrowed to what Pydantic then accepts."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from handrail.constraints.schema.formats import CLOCK, DATE
from handrail.errors import ConstraintError, HandrailError

Schema = dict[str, Any]
_KEY_PATTERNS = {
    "int": "^(0|-?[1-9][0-9]{0,17})$",
    "float": r"^(0|-?[1-9][0-9]{0,14})(\.[0-9]{0,8}[1-9])?$",
    "bool": "^(true|false)$",
}
_HOST_AND_PORT = r"([a-z0-9]+(-[a-z0-9]+)*\.)*[a-z][a-z0-9]*(-[a-z0-9]+)*(:[0-9]{1,4})?([/?#]|$)"
_LABEL = "[a-z0-9]{1,30}(-[a-z0-9]{1,30})?"
_SPECIAL_USE = r"\.(arpa|invalid|local|localhost|onion|test)$"
# Formats of Pydantic's own, or that it reads more strictly than the standard does.
_FORMATS: dict[object, Schema] = {
    **{
        f"uuid{version}": {"format": "uuid", "pattern": f"^.{{14}}{version}.{{4}}[89abAB]"}
        for version in range(1, 9)
    },
    "email": {
        "pattern": rf"^[\w.+-]{{1,64}}@({_LABEL}\.){{1,2}}[a-z]{{2,24}}$",
        "not": {"pattern": _SPECIAL_USE},
    },
    "ipvanyaddress": {"anyOf": [{"format": "ipv4"}, {"format": "ipv6"}]},
    "base64": {"pattern": "^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$"},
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


def _refuse_any(schema: Any, names: tuple[str, ...]) -> None:
    for name in names:
        if schema.get(name) is not None:
            raise ConstraintError(
                f"{name}={schema[name]!r} on a {schema['type']} cannot be enforced while generating"
            )


def _without_zone(schema: Any, described: Schema, name: str) -> Schema:
    _refuse_any(schema, (*_BOUNDS, "now_op"))
    if schema.get("tz_constraint") != "naive":
        return described
    day, clock = f"{DATE}T", rf"{CLOCK}:[0-5]\d(\.\d{{1,6}})?"
    return {"type": "string", "pattern": f"^{day if name == 'datetime' else ''}{clock}$"}


class _Narrowed(GenerateJsonSchema):
    def generate_inner(self, schema: Any) -> Schema:
        described = super().generate_inner(schema)
        name = described.get("format")
        if name in _UNENFORCEABLE_FORMATS:
            raise ConstraintError(f"Pydantic's format {name!r} cannot be enforced while generating")
        return described | {"allOf": [_FORMATS[name]]} if name in _FORMATS else described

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
        digits, places = schema.get("max_digits"), schema.get("decimal_places")
        if digits is not None and places is None:
            places = digits // 2
        whole = 15 - (places or 0) if digits is None else digits - (places or 0)
        described: Schema = {
            "type": "number",
            "allOf": [{"exclusiveMinimum": -(10**whole), "exclusiveMaximum": 10**whole}],
        }
        described["allOf"].append({"multipleOf": 10.0 ** -(6 if places is None else places)})
        described |= {
            keyword: schema[name]
            for name, keyword in (names | {"multiple_of": "multipleOf"}).items()
            if name in schema
        }
        return described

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
        pattern = _KEY_PATTERNS.get(schema.get("keys_schema", {}).get("type"))
        if "patternProperties" in described:
            described.setdefault("additionalProperties", False)
        return described | {"propertyNames": {"pattern": pattern}} if pattern else described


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
