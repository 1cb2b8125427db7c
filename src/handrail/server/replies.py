"""What a source of replies gives, whether it is a local model or another server."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from handrail.constraints.base import Constraint
from handrail.server.chat import ChatRequest

Json = dict[str, Any]


@dataclass
class Call:
    """A tool call, or a stretch of one. Its first stretch has the id and the name."""

    id: str = ""
    name: str = ""
    arguments: str = ""


@dataclass
class Piece:
    """A stretch of one choice. The last has a `finish_reason`, and together they add up to the choice."""

    content: str = ""
    asides: dict[str, str] = field(default_factory=dict)  # a message's other texts, such as "refusal"
    calls: dict[int, Call] = field(default_factory=dict)
    logprobs: list[Json] = field(default_factory=list)
    steps: list[Json] = field(default_factory=list)
    report: Json = field(default_factory=dict)  # goes out under the key "handrail"
    finish_reason: str | None = None

    def add(self, piece: "Piece") -> None:
        self.content += piece.content
        for name, text in piece.asides.items():
            self.asides[name] = self.asides.get(name, "") + text
        for index, stretch in piece.calls.items():
            call = self.calls.setdefault(index, Call())
            call.id, call.name = call.id or stretch.id, call.name or stretch.name
            call.arguments += stretch.arguments
        self.logprobs += piece.logprobs
        self.steps += piece.steps
        self.report |= piece.report
        self.finish_reason = piece.finish_reason or self.finish_reason


class Usage(NamedTuple):
    prompt_tokens: int = 0
    completion_tokens: int = 0


# Takes a choice's index and its next piece, on the event loop.
Emit = Callable[[int, Piece], None]


class Plan(NamedTuple):
    """A request made ready. `ask(messages, n, emit)` may be called again, as it is for a guard's retry."""

    ask: Callable[[list[Json], int, Emit], Awaitable[Usage]]
    form: Constraint | None  # of the content, which tells a guard where it holds JSON
    enforces_bans: bool


class Source(Protocol):
    def open(self) -> AbstractAsyncContextManager[object]:
        """Entered while the server runs."""

    async def models(self) -> list[Json]: ...

    async def plan(self, request: ChatRequest) -> Plan: ...
