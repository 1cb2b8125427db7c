"""Reads a reply as it arrives, by the same format that constrained it."""

from __future__ import annotations

import re
from collections.abc import Generator, Mapping
from functools import lru_cache
from typing import Literal, NamedTuple

import regex

from handrail.constraints.base import Constraint, Span
from handrail.constraints.tools.definitions import NAME_PATTERN, Tool
from handrail.constraints.tools.formats import ToolFormat, split_call
from handrail.constraints.tools.markup import markup_pattern
from handrail.engine.threads import Trail
from handrail.errors import HandrailError

Kind = Literal["content", "reasoning", "name", "arguments"]
_JSON_STRUCTURE = re.compile(r'\\.?|["{}]', re.DOTALL)


class Delta(NamedTuple):
    """A piece of a reply. A `name` opens call number `call`, and its `arguments` join up to JSON text."""

    kind: Kind
    text: str
    call: int | None = None


class _CutShort(Exception):
    """The text ended in the middle of the markup."""


_compile = lru_cache(maxsize=256)(regex.compile)


class CallParser:
    """Give it a reply in pieces of any size, with special tokens as their names.

    Text is held back only while it may be markup, or whitespace beside markup. Each reading method is
    a generator that yields when it needs more text.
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
        self.argument_spans: list[Span] = []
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

    def _more(self) -> Generator[None, None, None]:
        if self._is_ended:
            raise _CutShort
        yield

    def _emit(self, kind: Kind, text: str, call: int | None = None) -> None:
        if text:
            self._deltas.append(Delta(kind, text, call))

    def _offset(self) -> int:
        return self._dropped + self._at

    def _pattern(self, markup: str) -> str:
        return markup_pattern(markup, self._form.has_exact_spacing)

    def _peek(self, pattern: str) -> Generator[None, None, regex.Match[str] | None]:
        """The match here, once there is text enough to tell. It is partial only if the text has ended."""
        while True:
            found = _compile(pattern).match(self._text, self._at, partial=True)
            if found is None or not found.partial or self._is_ended:
                return found
            yield

    def _take(self, pattern: str) -> Generator[None, None, regex.Match[str] | None]:
        found = yield from self._peek(pattern)
        if found is not None:
            if found.partial:
                raise _CutShort
            self._at = found.end()
        return found

    def _expect(self, pattern: str, what: str) -> Generator[None, None, regex.Match[str]]:
        found = yield from self._take(pattern)
        if found is None:
            raise HandrailError(f"the reply breaks its format at character {self._offset()}: expected {what}")
        return found

    def _reply(self) -> Generator[None, None, None]:
        form = self._form
        for prelude in form.preludes:
            if (yield from self._take(re.escape(prelude.begin))):
                yield from self._prose(prelude.kind, (prelude.end,))
                yield from self._expect(self._pattern(prelude.end + prelude.after), repr(prelude.after))
        if (yield from self._is_answer()):
            self.answer_start = self._offset()
            yield from self._prose("content", ())
            return
        while self._rivals or form.content == "instead" or (yield from self._prose("content", form.triggers)):
            yield from self._calls()
            if self._rivals or form.content != "around":
                yield from self._expect(r"\s*\Z", "the end")
                while not self._is_ended:
                    yield
                    yield from self._expect(r"\s*\Z", "the end")
                return

    def _is_answer(self) -> Generator[None, None, bool]:
        form = self._form
        if form.answer_opening:
            return (yield from self._take(re.escape(form.answer_opening))) is not None
        if self._rivals:
            return (yield from self._outlasts_calls(*self._rivals))
        if form.content != "instead":
            return False
        found = yield from self._peek("|".join(map(re.escape, form.triggers)))
        return found is None or found.partial

    def _outlasts_calls(self, calls: Constraint, answer: Constraint) -> Generator[None, None, bool]:
        as_calls: Trail | None = calls._machine().start()
        as_answer: Trail | None = answer._machine().start()
        read = 0
        while as_calls is not None and as_answer is not None:
            if self._at + read < len(self._text):
                data = self._text[self._at + read].encode(errors="surrogatepass")
                as_calls, as_answer, read = (
                    calls._machine().consume(as_calls, data),
                    answer._machine().consume(as_answer, data),
                    read + 1,
                )
            elif self._is_ended:
                return not as_calls.state.is_complete
            else:
                yield
        return as_calls is None

    def _prose(self, kind: Kind, stops: tuple[str, ...]) -> Generator[None, None, bool]:
        """Free text up to a stop, less whitespace that touches a call. False if the text ends first."""
        stop = _compile("|".join(map(re.escape, stops)) or "(?!)")
        trims = stops == self._form.triggers and bool(stops)
        spaces: list[str] = []
        while True:
            found = stop.search(self._text, self._at)
            begun = found or (
                stops and not self._is_ended and stop.search(self._text, self._at, partial=True)
            )
            end = begun.start() if begun else len(self._text)
            piece, self._at = self._text[self._at : end], end
            kept = piece.rstrip() if trims else piece
            if kept:
                self._emit(kind, "".join(spaces) + kept)
                spaces = []
            spaces.append(piece[len(kept) :])
            if found:
                return True
            if self._is_ended:
                self._emit(kind, "" if self.argument_spans else "".join(spaces))
                return False
            yield

    def _calls(self) -> Generator[None, None, None]:
        form = self._form
        calls = [split_call(call) for call in form.calls]
        heads = "|".join(
            f"{self._pattern(before)}(?P<name>{NAME_PATTERN})(?P<call{index}>{self._pattern(between)})"
            for index, (before, between, _) in enumerate(calls)
        )
        head = yield from self._expect(f"{self._pattern(form.opening)}(?:{heads})", "a tool call")
        while True:
            yield from self._call(head["name"])
            after = next(call[2] for index, call in enumerate(calls) if head[f"call{index}"] is not None)
            yield from self._expect(self._pattern(after), repr(after))
            if form.separator is None or (form.content == "around" and not self._rivals):
                break
            following = yield from self._take(f"{self._pattern(form.separator)}(?:{heads})")
            if following is None:
                break
            head = following
        closing = max(form.closings, key=len)
        yield from self._expect(self._pattern(closing), repr(closing))

    def _call(self, name: str) -> Generator[None, None, None]:
        if name not in self._tools:
            raise HandrailError(f"the reply calls {name!r}, which is not one of the tools")
        call = len(self.argument_spans)
        self._emit("name", name, call)
        yield from self._expect(r"\s*(?=\{)", "the arguments")
        start = self._offset()
        yield from self._json_object(call)
        self.argument_spans.append((start, self._offset()))

    def _json_object(self, call: int) -> Generator[None, None, None]:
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
