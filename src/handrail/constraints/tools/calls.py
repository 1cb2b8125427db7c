"""A reply that may call tools."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from handrail.constraints.base import Constraint, Setting, Span
from handrail.constraints.composition import OneOf, all_of, one_of, optional, repeat, sequence
from handrail.constraints.regex_syntax import parse_regex
from handrail.constraints.tools.definitions import Tool, read_tools
from handrail.constraints.tools.formats import ToolFormat, find_format, split_call
from handrail.constraints.tools.markup import Branch, Markup, Named, Prose, amid_text, markup_language
from handrail.constraints.tools.parser import CallParser, Delta
from handrail.constraints.tools.prompts import Message, describe_tools, plain_messages
from handrail.engine import operators
from handrail.engine.threads import Part
from handrail.errors import ConstraintError

if TYPE_CHECKING:
    from handrail.constraints.bans import Ban


@dataclass(frozen=True)
class ToolCall:
    """`arguments` is a dict, or an instance if the tool is a Pydantic model."""

    name: str
    arguments: Any


@dataclass(frozen=True)
class Reply:
    content: str
    calls: list[ToolCall]
    reasoning: str = ""


@dataclass(frozen=True)
class _Request:
    """`answer` may stand in place of calls; without one, `auto` and `none` allow free text.

    `bans` cover all but that answer.
    """

    form: ToolFormat
    mode: str
    tools: dict[str, Tool]  # those on offer
    is_parallel: bool
    answer: Constraint | None = None
    bans: tuple[Ban, ...] = ()


class ToolCalls(Constraint):
    _is_json = True  # so that a blank line may part it from reasoning

    def __init__(self, request: _Request, *arguments: Any, **options: Any) -> None:
        super().__init__(tool_calls, *arguments, **options)
        self._request = request
        self._form, self._mode, self._answer = request.form, request.mode, request.answer
        self._named: dict[str, Constraint] = {}
        preludes = [
            optional(self._banned(Markup(prelude.begin) + Prose([], prelude.end) + Markup(prelude.after)))
            for prelude in self._form.preludes
        ]
        self._whole = sequence(*preludes, self._body())
        self._special_names = self._whole._special_names
        self._depth = self._whole._depth
        self._begins_with_break = self._whole._begins_with_break

    def _banned(self, constraint: Constraint) -> Constraint:
        return all_of(constraint, *self._request.bans) if self._request.bans else constraint

    def _body(self) -> Constraint:
        form, triggers = self._form, list(self._form.triggers)
        if self._answer is not None:
            answer = self._answer
        elif self._mode == "required":
            return self._calls
        elif form.content == "instead":
            opened = operators.either([markup_language(trigger) for trigger in triggers])
            opened = operators.sequence([parse_regex(r"\s*"), opened, operators.ANYTHING])
            answer = Prose([], within=operators.negate(opened))
        else:
            return Prose(triggers) if self._mode == "none" else self._text_and_calls(triggers)
        answer = Markup(form.answer_opening) + answer if form.answer_opening else answer
        return answer if self._mode == "none" else OneOf([self._calls, answer])

    def _text_and_calls(self, triggers: list[str]) -> Constraint:
        is_parallel = self._request.is_parallel
        is_looped = is_parallel and self._form.content == "around"
        by_trigger = {trigger: self._section(trigger, is_parallel and not is_looped) for trigger in triggers}
        return amid_text([], by_trigger, is_looped)

    @cached_property
    def _calls(self) -> Constraint:
        return self._banned(self._section("", self._request.is_parallel))

    def _section(self, written: str, is_parallel: bool) -> Constraint:
        """The calls, less the trigger that is already `written`."""
        form = self._form
        if form.opening:
            opening = form.opening.lstrip("\n").removeprefix(written) if written else form.opening
            members = [Markup(opening), self._one_call("")]
        else:
            members = [self._one_call(written)]
        if is_parallel:
            members.append(repeat(Markup(form.separator or "") + self._one_call("")))
        return sequence(*members, OneOf([Markup(closing) for closing in form.closings]))

    def _one_call(self, written: str) -> Constraint:
        return OneOf(
            [
                sequence(
                    Markup(before.removeprefix(written)), self._name_and_arguments(between), Markup(after)
                )
                for before, between, after in map(split_call, self._form.calls)
                if before.startswith(written)
            ]
        )

    def _name_and_arguments(self, between: str) -> Constraint:
        if between not in self._named:
            middle, tools = Markup(between), self._request.tools.values()
            branches = [Branch(tool.name, (middle, tool.elements or tool.arguments)) for tool in tools]
            self._named[between] = Named(branches)
        return self._named[between]

    def _build(self, setting: Setting) -> Part:
        return self._whole._build(setting)

    def _absorb(self, alternatives: list[Constraint], bans: list[Ban]) -> ToolCalls:
        """Free text would swallow any alternative, so the alternatives take its place."""
        earlier = [] if self._answer is None else [all_of(self._answer, *bans) if bans else self._answer]
        answer = one_of(*earlier, *alternatives)
        return ToolCalls(replace(self._request, answer=answer, bans=(*self._request.bans, *bans)))

    def __or__(self, other: Constraint | str) -> ToolCalls:
        joined = super().__or__(other)
        assert isinstance(joined, ToolCalls)
        return joined

    @property
    def bans(self) -> tuple[Ban, ...]:
        return self._whole.bans

    def parser(self) -> CallParser:
        """A parser for one reply, which gives content and calls as they arrive."""
        rivals = (self._calls, self._answer) if self._answer is not None and self._request.tools else None
        return CallParser(self._form, self._request.tools, rivals)

    def _read(self, text: str) -> tuple[CallParser, list[Delta]]:
        parser = self.parser()
        return parser, parser.feed(text) + parser.finish()

    def _value(self, text: str) -> Any:
        parser, deltas = self._read(text)
        if self._answer is not None and not parser.call_count:
            return self._answer._value(text[parser.answer_start :])
        texts: dict[tuple[str, int | None], str] = {}
        for kind, piece, call in deltas:
            texts[kind, call] = texts.get((kind, call), "") + piece
        calls = [
            ToolCall(name, self._request.tools[name].arguments._value(texts["arguments", call]))
            for kind, name, call in deltas
            if kind == "name"
        ]
        return Reply(texts.get(("content", None), ""), calls, texts.get(("reasoning", None), ""))

    def json_spans(self, text: str) -> list[Span]:
        parser, _ = self._read(text)
        if self._answer is None or parser.call_count:
            return parser.json_spans
        start = parser.answer_start
        return [(start + first, start + last) for first, last in self._answer.json_spans(text[start:])]

    def prompt(self, messages: Iterable[Message] | str) -> list[dict[str, str]]:
        """Chat messages for a template that knows nothing of tools.

        The system message describes the tools, past calls become text, and results become user messages.
        """
        is_forced = self._mode == "required" and self._answer is None
        closing_words = "You must call a tool now." if is_forced else "If no tool is needed, just answer."
        tools = self._request.tools.values()
        instructions = describe_tools(self._form, tools, closing_words) if tools else ""
        turns = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
        return plain_messages(self._form, instructions, turns)


def _read_choice(choice: Any, tools: dict[str, Tool]) -> tuple[str, list[Tool], bool]:
    """The mode, the tools on offer, and whether exactly one call is asked for."""
    if choice in ("auto", "required", "none"):
        return choice, [] if choice == "none" else list(tools.values()), False
    if isinstance(choice, Mapping) and choice.get("type") == "allowed_tools":
        allowed = choice.get("allowed_tools", choice)
        if isinstance(allowed, Mapping) and allowed.get("mode") in ("auto", "required"):
            listed = allowed.get("tools")
            if isinstance(listed, list) and listed:
                return allowed["mode"], [_chosen(entry, tools) for entry in listed], False
        raise ConstraintError("tool_choice: allowed_tools needs a mode of 'auto' or 'required', and tools")
    return "required", [_chosen(choice, tools)], True


def _chosen(choice: Any, tools: dict[str, Tool]) -> Tool:
    name = choice.get("function", choice) if isinstance(choice, Mapping) else choice
    name = name.get("name") if isinstance(name, Mapping) else name
    if not isinstance(name, str) or name not in tools:
        raise ConstraintError(
            f"tool_choice must be 'auto', 'required', 'none' or one of the tools, not {choice!r}"
        )
    return tools[name]


def tool_calls(
    tools: Iterable[Any],
    format: str | ToolFormat = "hermes",
    tool_choice: str | Mapping[str, Any] = "auto",
    parallel: bool = True,
) -> ToolCalls:
    """A reply whose calls name one of the tools and meet its schema. Its value is a `Reply`.

    A tool is an OpenAI-style definition, a typed function or a Pydantic model. `tool_choice` is "auto",
    "required", "none", a tool's name or OpenAI's object. With `| schema`, that takes the place of free text.
    """
    form = find_format(format)
    known = read_tools(tools, form.parameters)
    mode, offered, is_single = _read_choice(tool_choice, known)
    is_parallel = parallel and not is_single and form.separator is not None
    request = _Request(form, mode, {tool.name: tool for tool in offered}, is_parallel)
    given = [tool.given for tool in known.values()]
    return ToolCalls(request, given, format=format, tool_choice=deepcopy(tool_choice), parallel=parallel)
