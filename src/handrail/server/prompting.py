"""OpenAI's messages and tools, put the way that this model's chat template takes them."""

import json
from collections.abc import Sequence
from typing import Any

from handrail.constraints.tools import FORMATS, ToolCalls
from handrail.constraints.tools.formats import find_format, split_call
from handrail.constraints.tools.prompts import plain_messages
from handrail.errors import RequestError
from handrail.generation.backend import Backend, Message
from handrail.server.failures import unsupported
from handrail.server.replies import Json

_FALLBACK_FORMAT = "hermes"
_ID_LENGTH = 9  # Mistral's templates take no other
_MARK = "a-description-to-look-for"
_PROBE_TOOL = {
    "type": "function",
    "function": {"name": "probe", "description": _MARK, "parameters": {"type": "object", "properties": {}}},
}
_PROBE_CALL = {"id": "123456789", "type": "function", "function": {"name": "probe", "arguments": {"key": 1}}}
_PROBE_MESSAGES: list[Json] = [
    {"role": "user", "content": "Call it."},
    {"role": "assistant", "content": "", "tool_calls": [_PROBE_CALL]},
    {"role": "tool", "tool_call_id": "123456789", "name": "probe", "content": "Done."},
]


class Prompter:
    """Learns the model's tool format from how its template writes a past call."""

    def __init__(self, backend: Backend, tool_format: str | None) -> None:
        try:
            token_ids = backend.encode_chat(_PROBE_MESSAGES, [_PROBE_TOOL])
        except RequestError:
            token_ids = []
        shown = b"".join(backend.vocabulary.tokens[each] for each in token_ids).decode(errors="ignore")
        own_format = tool_format or _format_in(shown)
        self.tool_format = own_format or _FALLBACK_FORMAT
        self.template_takes_tools = own_format is not None and _MARK in shown
        self._form = find_format(self.tool_format)

    def render(
        self, messages: list[Json], calls: ToolCalls | None, description: str | None
    ) -> Sequence[Message]:
        """`description` is that of the response's schema, which OpenAI shows to the model too."""
        messages = [_with_text(message, index) for index, message in enumerate(messages)]
        if description:
            system = messages.pop(0)["content"] + "\n\n" if messages[0]["role"] == "system" else ""
            messages.insert(0, {"role": "system", "content": system + description})
        if self.template_takes_tools:
            return [_with_native_calls(message) for message in messages]
        return calls.prompt(messages) if calls else plain_messages(self._form, "", messages)


def _format_in(shown: str) -> str | None:
    """The format that matches the most of the call, since one format's markup can lie within another's."""
    squeezed = "".join(shown.split())
    found = {}
    for name, form in FORMATS.items():
        for before, between, _ in map(split_call, form.calls):
            if (opening := "".join(f"{form.opening}{before}probe{between}".split())) in squeezed:
                found[name] = len(opening)
    return max(found, key=found.__getitem__, default=None)


def _with_text(message: Json, index: int) -> Json:
    for name in message.keys() & {"audio", "function_call"}:
        raise unsupported(f"messages.{index}.{name}")
    content = message.get("content", "")
    if isinstance(content, list):
        if not all(part.get("type") == "text" and isinstance(part.get("text"), str) for part in content):
            raise unsupported(f"messages.{index}.content", "may hold only text parts")
        content = "\n".join(part["text"] for part in content)
    if not isinstance(message.get("tool_calls", []), list):
        raise unsupported(f"messages.{index}.tool_calls", "must be a list")
    return message | {
        "role": "system" if message["role"] == "developer" else message["role"],
        "content": content,
    }


def _with_native_calls(message: Json) -> Json:
    if "tool_call_id" in message:
        return message | {"tool_call_id": str(message["tool_call_id"])[-_ID_LENGTH:]}
    if calls := message.get("tool_calls"):
        return message | {"tool_calls": [_native_call(call) for call in calls]}
    return {key: value for key, value in message.items() if key != "tool_calls"}


def _native_call(call: Any) -> Json:
    """Templates take arguments as an object, where OpenAI sends JSON text."""
    try:
        function = {
            "name": call["function"]["name"],
            "arguments": json.loads(call["function"]["arguments"] or "{}"),
        }
        return {"id": call["id"][-_ID_LENGTH:], "type": "function", "function": function}
    except (LookupError, RecursionError, TypeError, ValueError):
        raise RequestError(
            "a past tool call needs an id, and a function with a name and arguments in JSON"
        ) from None
