"""How each family of models writes its tool calls. One description constrains, parses and renders."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from handrail.errors import ConstraintError

NAME, ARGUMENTS, CALL_ID = "$name", "$arguments", "$id"


@dataclass(frozen=True)
class ParameterStyle:
    """An argument is `opening`, its key, `after_key`, its value and `closing`.

    `padding` stands on each side of a value and is no part of it. A style that says which values are not
    strings does so with `after_json_key`.
    """

    opening: str
    after_key: str
    closing: str
    padding: str = ""
    after_json_key: str = ""
    has_python_constants: bool = False


def _dsml(element: str) -> ParameterStyle:
    return ParameterStyle(
        f'<｜DSML｜{element} name="',
        '" string="true">',
        f"</｜DSML｜{element}>",
        after_json_key='" string="false">',
    )


PARAMETER_STYLES = {
    "qwen_xml": ParameterStyle("<parameter=", ">", "</parameter>", padding="\n", has_python_constants=True),
    "deepseek_xml": _dsml("parameter"),
    "deepseek_v4_1_xml": _dsml(" parameter"),
    "glm_xml": ParameterStyle("<arg_key>", "</arg_key>\n<arg_value>", "</arg_value>"),
    "minimax_xml": ParameterStyle('<parameter name="', '">', "</parameter>"),
}


@dataclass(frozen=True)
class Prelude:
    """A message that may come ahead of the calls or the answer. It runs until `end`, then `after` follows."""

    kind: Literal["reasoning", "content"]
    begin: str
    end: str
    after: str = ""


@dataclass(frozen=True)
class ToolFormat:
    """A reply's calls are `opening`, then one or more of `calls` joined by `separator`, then a closing.

    Where there are several spellings, the first is the publisher's own. A `separator` of None allows one
    call. `content` says where free text may stand; a trigger is the text that ends it and begins the calls.
    """

    calls: tuple[str, ...]
    triggers: tuple[str, ...] = ()
    content: Literal["around", "before", "instead"] = "before"
    opening: str = ""
    separator: str | None = ""
    closings: tuple[str, ...] = ("",)
    answer_opening: str = ""
    preludes: tuple[Prelude, ...] = ()
    parameters: ParameterStyle | None = None  # None if the arguments are a JSON object

    def __post_init__(self) -> None:
        if not self.calls or isinstance(self.calls, str) or isinstance(self.triggers, str):
            raise ConstraintError(
                "a format's calls and triggers are tuples of strings, with one call or more"
            )
        for call in self.calls:
            if call.count(NAME) != 1 or call.count(ARGUMENTS) != 1 or call.find(ARGUMENTS) < call.find(NAME):
                raise ConstraintError(f"{call!r} must hold {NAME} once, and then {ARGUMENTS} once")
            if not (self.answer_opening or (self.opening.lstrip("\n") or call).startswith(self.triggers)):
                raise ConstraintError(
                    f"{self.opening or call!r} must begin with one of the format's triggers"
                )


def split_call(call: str) -> tuple[str, str, str]:
    """The markup before the name, before the arguments and after them."""
    before, rest = call.split(NAME)
    between, after = rest.split(ARGUMENTS)
    return before, between, after


def _dsml_format(block: str, call: str = "invoke", style: str = "deepseek_xml") -> ToolFormat:
    return ToolFormat(
        calls=(f'<｜DSML｜{call} name="$name">\n$arguments</｜DSML｜{call}>',),
        triggers=(f"<｜DSML｜{block}>",),
        opening=f"\n\n<｜DSML｜{block}>\n",
        separator="\n",
        closings=(f"\n</｜DSML｜{block}>",),
        parameters=PARAMETER_STYLES[style],
    )


_HARMONY_HEADERS = ("<|channel|>commentary to=functions.$name", " to=functions.$name<|channel|>commentary")
_HARMONY_CONTENT_TYPES = (" <|constrain|>json", "<|constrain|>json", " json", "")
_NEXT_HARMONY_MESSAGE = "<|start|>assistant"
_DEEPSEEK_OPENING, _DEEPSEEK_CLOSING = "<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>"

FORMATS = {
    "hermes": ToolFormat(
        calls=('<tool_call>\n{"name": "$name", "arguments": $arguments}\n</tool_call>',),
        triggers=("<tool_call>",),
        content="around",
        separator="\n",
    ),
    "qwen3-coder": ToolFormat(
        calls=("<tool_call>\n<function=$name>\n$arguments</function>\n</tool_call>",),
        triggers=("<tool_call>",),
        content="around",
        separator="\n",
        parameters=PARAMETER_STYLES["qwen_xml"],
    ),
    "llama3": ToolFormat(
        calls=(
            '{"name": "$name", "parameters": $arguments}',
            '{"type": "function", "name": "$name", "parameters": $arguments}',
            '<|python_tag|>{"name": "$name", "parameters": $arguments}',
            '<|python_tag|>{"type": "function", "name": "$name", "parameters": $arguments}',
        ),
        triggers=('{"name":', '{"type": "function"', "<|python_tag|>"),
        content="instead",
        separator=None,
    ),
    "mistral": ToolFormat(
        calls=("[TOOL_CALLS]$name[ARGS]$arguments", "[TOOL_CALLS]$name[CALL_ID]$id[ARGS]$arguments"),
        triggers=("[TOOL_CALLS]",),
    ),
    "mistral-v3": ToolFormat(
        calls=(
            '{"name": "$name", "arguments": $arguments}',
            '{"name": "$name", "arguments": $arguments, "id": "$id"}',
        ),
        triggers=("[TOOL_CALLS]",),
        opening="[TOOL_CALLS] [",
        separator=", ",
        closings=("]",),
    ),
    "harmony": ToolFormat(
        calls=tuple(
            f"{header}{content_type}<|message|>$arguments"
            for header in _HARMONY_HEADERS
            for content_type in _HARMONY_CONTENT_TYPES
        ),
        content="instead",
        separator=None,
        closings=("<|call|>", ""),  # an end token, which hosts leave out of the text
        answer_opening="<|channel|>final<|message|>",
        preludes=(
            Prelude("reasoning", "<|channel|>analysis<|message|>", "<|end|>", _NEXT_HARMONY_MESSAGE),
            Prelude("content", "<|channel|>commentary<|message|>", "<|end|>", _NEXT_HARMONY_MESSAGE),
        ),
    ),
    "deepseek": ToolFormat(
        calls=("<｜tool▁call▁begin｜>$name<｜tool▁sep｜>$arguments<｜tool▁call▁end｜>",),
        triggers=(_DEEPSEEK_OPENING,),
        opening=_DEEPSEEK_OPENING,
        closings=(_DEEPSEEK_CLOSING,),
    ),
    "deepseek-r1": ToolFormat(
        calls=(
            "<｜tool▁call▁begin｜>function<｜tool▁sep｜>$name\n```json\n$arguments\n```<｜tool▁call▁end｜>",
        ),
        triggers=(_DEEPSEEK_OPENING,),
        opening=_DEEPSEEK_OPENING,
        separator="\n",
        closings=(_DEEPSEEK_CLOSING,),
    ),
    "deepseek-v3.2": _dsml_format("function_calls"),
    "deepseek-v4": _dsml_format("tool_calls"),
    "deepseek-v4.1": _dsml_format(" calls", " invoke", "deepseek_v4_1_xml"),
}
FORMATS["qwen"] = FORMATS["hermes"]


def find_format(given: str | ToolFormat) -> ToolFormat:
    if isinstance(given, ToolFormat):
        return given
    if not isinstance(given, str) or given not in FORMATS:
        raise ConstraintError(f"unknown tool-call format {given!r}; the formats are {', '.join(FORMATS)}")
    return FORMATS[given]
