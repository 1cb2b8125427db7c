"""Tools, past calls and results as plain text, for a model whose chat template knows nothing of them."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

from handrail.constraints.schema.json_text import load_json
from handrail.constraints.tools.definitions import Tool
from handrail.constraints.tools.formats import ParameterStyle, ToolFormat, split_call
from handrail.errors import LimitError, RequestError

Message = Mapping[str, Any]


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=float)


def _element(style: ParameterStyle, key: str, value: Any) -> str:
    is_string = isinstance(value, str)
    after_key = style.after_key if is_string else style.after_json_key or style.after_key
    text = value if is_string else _json(value)
    return f"{style.opening}{key}{after_key}{style.padding}{text}{style.padding}{style.closing}\n"


def _arguments(style: ParameterStyle | None, arguments: Mapping[str, Any]) -> str:
    if style is None:
        return _json(arguments)
    return "".join(_element(style, key, value) for key, value in arguments.items())


def render_calls(form: ToolFormat, calls: Iterable[tuple[str, Any]]) -> str:
    before, between, after = split_call(form.calls[0])
    written = [
        f"{before}{name}{between}{_arguments(form.parameters, arguments)}{after}" for name, arguments in calls
    ]
    separator = "\n" if form.separator is None else form.separator
    return form.opening + separator.join(written) + form.closings[0]


def describe_tools(form: ToolFormat, tools: Iterable[Tool], closing_words: str) -> str:
    listed = [
        _json({"name": tool.name, "description": tool.description, "parameters": tool.parameters})
        for tool in tools
    ]
    example = render_calls(form, [("tool_name", {"argument_name": "value"})])
    return "\n".join(["You have these tools:", *listed, "", "To call a tool, write:", example, closing_words])


def _past_call(call: Any) -> tuple[str, Any]:
    try:
        function = call["function"]
        arguments = function.get("arguments") or {}
        return function["name"], {**(load_json(arguments) if isinstance(arguments, str) else arguments)}
    except (AttributeError, KeyError, LimitError, TypeError, ValueError):
        raise RequestError(
            "a past tool call needs a function with a name, and a JSON object of arguments"
        ) from None


def _role_and_content(message: Message) -> tuple[str, str]:
    match message:
        case {"role": str(role)} if isinstance(content := message.get("content") or "", str):
            return role, content
    raise RequestError("a message needs a role, and its content must be a string")


def plain_messages(form: ToolFormat, instructions: str, messages: Iterable[Message]) -> list[dict[str, str]]:
    plain: list[dict[str, str]] = []
    follows_result = False
    for message in messages:
        role, content = _role_and_content(message)
        if message.get("tool_calls"):
            calls = render_calls(form, map(_past_call, message["tool_calls"]))
            content += f"\n{calls}" if content and not calls.startswith("\n") else calls
        if role == "tool":
            content = f"<tool_response>\n{content}\n</tool_response>"
            if follows_result:  # many templates insist that the roles alternate
                content = f"{plain.pop()['content']}\n{content}"
        follows_result = role == "tool"
        plain.append({"role": "user" if follows_result else role, "content": content})
    if not instructions:
        return plain
    if plain and plain[0]["role"] == "system":
        instructions = f"{plain.pop(0)['content']}\n\n{instructions}"
    return [{"role": "system", "content": instructions}, *plain]
