"""Reads a reply as it arrives, by the same format that constrained it."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Generator, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeVar

from handrail.constraints.base import Constraint, Span
from handrail.constraints.tools.definitions import NAME_PATTERN, Tool
from handrail.constraints.tools.formats import ParameterStyle, ToolFormat, split_call
from handrail.constraints.tools.markup import markup_pattern
from handrail.constraints.tools.parameters import KEY_PATTERN, Parameters
from handrail.engine.machine import Machine
from handrail.engine.threads import Trail
from handrail.errors import HandrailError

if TYPE_CHECKING:
    import regex

Kind = Literal["content", "reasoning", "name", "arguments"]
T = TypeVar("T")
Reading = Generator[None, None, T]
"""A step of the parser, which yields whenever it needs more text."""

_JSON_STRUCTURE = re.compile(r'\\.?|["{}]', re.DOTALL)


class Delta(NamedTuple):
    """A piece of a reply. A `name` opens call number `call`, and its `arguments` join up to JSON text."""

    kind: Kind
    text: str
    call: int | None = None


class _CutShort(Exception):
    """The text ended while the parser was waiting for more."""


@lru_cache(maxsize=256)
def _compile(pattern: str) -> regex.Pattern[str]:
    import regex  # slow to load, and only it can match a text that is still arriving

    return regex.compile(pattern)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


class CallParser:
    """Give it a reply in pieces of any size, with special tokens as their names.

    Text is held back only while it may be markup, or whitespace beside markup.
    """

    def __init__(
        self, form: ToolFormat, tools: Mapping[str, Tool], rivals: tuple[Constraint, Constraint] | None
    ) -> None:
        self._form = form
        self._tools = tools
        self._rivals = rivals  # the calls, and an answer whose text may look like them
        self._text = ""
        self._at = 0
        self._dropped = 0
        self._is_ended = False
        self._deltas: list[Delta] = []
        self.call_count = 0
        self.json_spans: list[Span] = []
        self.answer_start = 0
        self._reader = self._reply()

    def feed(self, text: str) -> list[Delta]:
        if self._is_ended:
            raise HandrailError("the reply is already finished")
        self._dropped += self._at
        self._text, self._at = self._text[self._at :] + text, 0
        return self._run()

    def finish(self) -> list[Delta]:
        """What was held back. A reply that was cut short keeps the calls and arguments that it had begun."""
        self._is_ended = True
        return self._run()

    def _run(self) -> list[Delta]:
        try:
            next(self._reader, None)
        except _CutShort:
            self._at = len(self._text)
        deltas, self._deltas = self._deltas, []
        return deltas

    def _more(self) -> Reading[None]:
        if self._is_ended:
            raise _CutShort
        yield

    def _emit(self, kind: Kind, text: str, call: int | None = None) -> None:
        if text:
            self._deltas.append(Delta(kind, text, call))

    def _offset(self) -> int:
        return self._dropped + self._at

    def _peek(self, pattern: str) -> Reading[regex.Match[str] | None]:
        """The match here, once there is text enough to tell. It is partial only if the text has ended."""
        while True:
            found = _compile(pattern).match(self._text, self._at, partial=True)
            if found is None or not found.partial or self._is_ended:
                return found
            yield

    def _take(self, pattern: str) -> Reading[regex.Match[str] | None]:
        found = yield from self._peek(pattern)
        if found is not None:
            if found.partial:
                raise _CutShort
            self._at = found.end()
        return found

    def _expect(self, pattern: str, what: str) -> Reading[regex.Match[str]]:
        found = yield from self._take(pattern)
        if found is None:
            raise HandrailError(f"the reply breaks its format at character {self._offset()}: expected {what}")
        return found

    def _reply(self) -> Reading[None]:
        form = self._form
        for prelude in form.preludes:
            if (yield from self._take(re.escape(prelude.begin))):
                yield from self._prose(prelude.kind, (prelude.end,))
                yield from self._expect(markup_pattern(prelude.end + prelude.after), repr(prelude.after))
        if (yield from self._is_answer()):
            self.answer_start = self._offset()
            yield from self._prose("content", ())
            return
        has_text = not self._rivals and form.content != "instead"
        while not has_text or (yield from self._prose("content", form.triggers, trims=True)):
            yield from self._calls()
            if not has_text or form.content == "before":
                while (yield from self._expect(r"\s*\Z", "the end")):
                    yield from self._more()

    def _is_answer(self) -> Reading[bool]:
        form = self._form
        if form.answer_opening:
            return (yield from self._take(re.escape(form.answer_opening))) is not None
        if not self._tools:
            return True
        if self._rivals:
            return (yield from self._outlasts_calls(*[rival._machine() for rival in self._rivals]))
        if form.content != "instead":
            return False
        found = yield from self._peek("|".join(map(markup_pattern, form.triggers)))
        return found is None or found.partial

    def _outlasts_calls(self, calls: Machine, answer: Machine) -> Reading[bool]:
        """Follow both readings of the text until one fails. If neither does, it is a call."""
        as_calls: Trail | None = calls.start()
        as_answer: Trail | None = answer.start()
        read = 0
        while as_calls is not None and as_answer is not None:
            if self._at + read < len(self._text):
                data = self._text[self._at + read].encode(errors="surrogatepass")
                as_calls, as_answer = calls.consume(as_calls, data), answer.consume(as_answer, data)
                read += 1
            elif self._is_ended:
                return not as_calls.state.is_complete
            else:
                yield
        return as_calls is None

    def _until(self, stops: tuple[str, ...], may_go_on: bool) -> tuple[str, bool]:
        """Take the text that is surely ahead of any stop, and say whether a stop is next."""
        stop = _compile("|".join(map(re.escape, stops)) or "(?!)")
        found = stop.search(self._text, self._at, partial=may_go_on)
        start, self._at = self._at, found.start() if found else len(self._text)
        return self._text[start : self._at], found is not None and not found.partial

    def _prose(self, kind: Kind, stops: tuple[str, ...], trims: bool = False) -> Reading[bool]:
        """Free text up to a stop; False if the text ends first. `trims` drops whitespace before a call."""
        spaces: list[str] = []
        while True:
            piece, is_stopped = self._until(stops, not self._is_ended)
            kept = piece.rstrip() if trims else piece
            if kept:
                self._emit(kind, "".join(spaces) + kept)
                spaces = []
            spaces.append(piece[len(kept) :])
            if is_stopped:
                return True
            if self._is_ended:
                self._emit(kind, "" if self.call_count else "".join(spaces))
                return False
            yield

    def _calls(self) -> Reading[None]:
        form = self._form
        calls = [[*map(markup_pattern, split_call(call))] for call in form.calls]
        heads = "|".join(f"{before}(?P<name>{NAME_PATTERN}){between}" for before, between, _ in calls)
        tails = "|".join(after for _, _, after in calls)
        head: regex.Match[str] | None
        head = yield from self._expect(f"{markup_pattern(form.opening)}(?:{heads})", "a tool call")
        while head is not None:
            yield from self._call(head["name"])
            yield from self._expect(tails, "the end of the call")
            if form.separator is None or (form.content == "around" and not self._rivals):
                break
            head = yield from self._take(f"{markup_pattern(form.separator)}(?:{heads})")
        yield from self._expect(markup_pattern(form.closings[0]), repr(form.closings[0]))

    def _call(self, name: str) -> Reading[None]:
        if name not in self._tools:
            raise HandrailError(f"the reply calls {name!r}, which is not one of the tools on offer")
        call, self.call_count = self.call_count, self.call_count + 1
        self._emit("name", name, call)
        yield from self._expect(r"\s*(?=\S)", "the arguments")
        elements, style, start = self._tools[name].elements, self._form.parameters, self._offset()
        if elements and style:
            yield from self._elements(elements, style, call)
        else:
            yield from self._expect(r"(?=\{)", "a JSON object")
            yield from self._json_object(call)
            self.json_spans.append((start, self._offset()))

    def _elements(self, elements: Parameters, style: ParameterStyle, call: int) -> Reading[None]:
        """XML parameters, given out as the JSON object that they stand for."""
        marked = markup_pattern(style.after_json_key) or "(?!)"
        after_key = f"(?:{markup_pattern(style.after_key)}|(?P<is_json>{marked}))"
        opening = f"{markup_pattern(style.opening)}(?P<key>{KEY_PATTERN}){after_key}"
        self._emit("arguments", "{", call)
        comma = ""
        while head := (yield from self._take(opening)):
            key = head["key"]
            self._emit("arguments", f"{comma}{_quoted(key)}: ", call)
            if head["is_json"] is None and (style.after_json_key or elements.takes_only_strings(key)):
                self._emit("arguments", '"', call)
                yield from self._value(style, lambda text: self._emit("arguments", _quoted(text)[1:-1], call))
                self._emit("arguments", '"', call)
            else:
                pieces: list[str] = []
                yield from self._value(style, pieces.append)
                self._emit(
                    "arguments", elements.as_json(key, "".join(pieces)) or _quoted("".join(pieces)), call
                )
            yield from self._expect(re.escape(style.closing) + r"\s*(?=\S)", "more markup")
            comma = ", "
        self._emit("arguments", "}", call)

    def _value(self, style: ParameterStyle, give: Callable[[str], None]) -> Reading[None]:
        yield from self._take(re.escape(style.padding))
        while True:
            piece, is_stopped = self._until((style.padding + style.closing, style.closing), True)
            give(piece)
            if is_stopped:
                yield from self._take(re.escape(style.padding))
                return
            yield from self._more()

    def _json_object(self, call: int) -> Reading[None]:
        depth, is_quoted = 0, False
        while True:
            end = len(self._text)
            for found in _JSON_STRUCTURE.finditer(self._text, self._at):
                mark = found[0]
                if mark == '"':
                    is_quoted = not is_quoted
                elif mark == "\\":  # what it escapes has yet to arrive
                    end = found.start()
                elif mark in "{}" and not is_quoted:
                    depth += 1 if mark == "{" else -1
                    if depth == 0:
                        end = found.end()
                        break
            self._emit("arguments", self._text[self._at : end], call)
            self._at = end
            if depth == 0:
                return
            yield from self._more()
