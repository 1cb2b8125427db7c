"""Tools as callers give them: OpenAI-style definitions, typed functions and Pydantic models."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, NamedTuple, NotRequired, get_type_hints

from handrail.constraints.json_constraint import JsonSchema
from handrail.constraints.tools.formats import ParameterStyle
from handrail.constraints.tools.parameters import Parameters
from handrail.errors import ConstraintError

NAME_PATTERN = r"[\w.:/-]+"
_NAME = re.compile(NAME_PATTERN)
_OPTIONS = {"key_order": "declared", "whitespace": "flexible", "undeclared_keys": False}
_NO_ARGUMENTS = {"type": "object", "properties": {}, "additionalProperties": False}
_ANNOTATIONS = {"type", "title", "description", "$schema"}


class Tool(NamedTuple):
    """`given` remakes the tool, and shares nothing that the caller can change."""

    name: str
    description: str
    parameters: Any
    arguments: JsonSchema
    elements: Parameters | None  # the arguments, in a format that does not write them as JSON
    given: Any


def read_tools(tools: Iterable[Any], style: ParameterStyle | None) -> dict[str, Tool]:
    if isinstance(tools, str | Mapping) or not isinstance(tools, Iterable):
        raise ConstraintError(f"tools must be a list, not {type(tools).__name__}")
    found: dict[str, Tool] = {}
    for index, given in enumerate(tools):
        name = ""
        try:
            definition = _definition(given)
            name = _checked_name(definition.get("name"))
            if name in found:
                raise ConstraintError("another tool has the same name")
            found[name] = _tool(name, definition, given, style)
        except ConstraintError as error:
            raise type(error)(f"tools[{index}]{name and f' ({name})'}: {error}") from None
    if not found:
        raise ConstraintError("there must be at least one tool")
    return found


def _definition(given: Any) -> Mapping[str, Any]:
    if isinstance(given, Mapping):
        if given.get("type", "function") != "function":
            raise ConstraintError(f"only function tools are supported, not type {given['type']!r}")
        definition = given.get("function", given)
        if not isinstance(definition, Mapping):
            raise ConstraintError("function must be an object")
        return definition
    if not callable(given):
        raise ConstraintError(f"expected a definition, a function or a model, not {type(given).__name__}")
    return {
        "name": getattr(given, "__name__", None),
        "description": inspect.cleandoc(given.__doc__ or ""),
        "parameters": given if isinstance(given, type) else _signature_type(given),
    }


def _checked_name(name: object) -> str:
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise ConstraintError(f"a tool needs a name made of letters, digits and _ - . : /, not {name!r}")
    return name


def _tool(name: str, definition: Mapping[str, Any], given: Any, style: ParameterStyle | None) -> Tool:
    description = definition.get("description") or ""
    if not isinstance(description, str):
        raise ConstraintError("description must be a string")
    # Anthropic's and MCP's definitions differ from OpenAI's only in this key.
    schema = definition.get("parameters", definition.get("input_schema", definition.get("inputSchema")))
    declared = JsonSchema({} if schema is None else schema, {}, _OPTIONS)
    parameters, arguments = _object_schema(declared)
    arguments._decode = declared._decode
    if isinstance(given, Mapping):
        own = schema if isinstance(schema, type) else parameters
        given = {"name": name, "description": description, "parameters": own}
    elements = None if style is None else Parameters(arguments, style)
    return Tool(name, description, parameters, arguments, elements, given)


def _object_schema(declared: JsonSchema) -> tuple[Any, JsonSchema]:
    """The schema to show a model, and the constraint that allows only objects among its values."""
    schema = declared._source.root
    if isinstance(schema, dict) and _declares_nothing(schema):
        return _NO_ARGUMENTS, JsonSchema(_NO_ARGUMENTS, {}, _OPTIONS)
    if isinstance(schema, dict) and schema.get("type") == "object" and "$ref" not in schema:
        return schema, declared
    if not declared._normaliser.values(declared._root).objects:
        raise ConstraintError("the parameters must describe an object")
    # By reference, so that `#` in the schema still means the schema alone.
    return schema, JsonSchema({"type": "object", "$ref": "parameters"}, {"parameters": schema}, _OPTIONS)


def _declares_nothing(schema: dict[str, Any]) -> bool:
    """`{}` and empty `properties` are how callers write a tool that takes no arguments."""
    if schema.get("properties") != {} or schema.get("type", "object") != "object":
        return not schema
    return not schema.get("required") and schema.keys() <= {"properties", "required", *_ANNOTATIONS}


def _signature_type(function: Any) -> Any:
    """A function's parameters as a TypedDict, so that `function(**arguments)` is a valid call."""
    from pydantic.fields import FieldInfo
    from typing_extensions import TypedDict

    try:
        parameters = inspect.signature(function).parameters
        hints = get_type_hints(function, include_extras=True)
    except (NameError, TypeError, ValueError) as error:
        raise ConstraintError(f"the function's signature cannot be read: {error}") from None
    fields: dict[str, Any] = {}
    for name, parameter in parameters.items():
        if parameter.kind is parameter.POSITIONAL_ONLY:
            raise ConstraintError(f"the parameter {name!r} cannot be passed by name")
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        hint = hints.get(name, Any)
        if isinstance(parameter.default, FieldInfo):
            fields[name] = Annotated[hint, parameter.default]
        else:
            fields[name] = hint if parameter.default is parameter.empty else NotRequired[hint]
    return TypedDict(getattr(function, "__name__", ""), fields)  # type: ignore[operator]
