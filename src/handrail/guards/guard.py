"""The guard: a policy, ready to check texts, streams and calls."""

from __future__ import annotations

import os
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

from handrail.constraints.base import Constraint
from handrail.errors import PolicyError, RequestError
from handrail.guards.checks import Check
from handrail.guards.policy import read_policy
from handrail.guards.review import Reviewer, enforce
from handrail.guards.rules import Rule
from handrail.guards.turn import Turn
from handrail.guards.verdict import Side, Span, Verdict

F = TypeVar("F", bound=Callable[..., Any])
OnVerdict = Callable[[Verdict], object]


class Guard:
    """Applies rules to a model's input and output. Immutable, and safe to share between threads.

    With `early_release`, a stream flows before the verdict, even though a rule may yet reject the reply.
    """

    def __init__(self, rules: Iterable[Rule], *, early_release: bool = False) -> None:
        self.rules = tuple(rules)
        self.early_release = early_release
        if not self.rules:
            raise PolicyError("a policy needs at least one rule")
        names: set[str] = set()
        for rule in self.rules:
            if not isinstance(rule, Rule):
                raise PolicyError(f"a policy is made of Rule objects, not {type(rule).__name__}")
            if rule.name in names:
                raise rule.mistake("name", "is already taken by another rule")
            names.add(rule.name)
        self._input = Reviewer([Check(rule) for rule in self.rules if rule.on == "input"])
        self._output = Reviewer([Check(rule) for rule in self.rules if rule.on == "output"])

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Guard:
        """Reads a TOML policy."""
        try:
            rules, early_release = read_policy(Path(path))
            return cls(rules, early_release=early_release)
        except PolicyError as error:
            raise PolicyError(f"{path}: {error}") from error

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), early_release=self.early_release), (self.rules,)

    @property
    def bans(self) -> tuple[Constraint, ...]:
        """The `prevent` rules, as constraints."""
        return tuple(check.ban for check in self._output.checks if check.ban is not None)

    def check(self, text: str, *, on: Side = "output", json_spans: Iterable[Span] = ()) -> Verdict:
        """Judges one text, or raises `GuardError` if a `raise` rule fires.

        The parts named by `json_spans` are searched with their escapes decoded, and stay valid JSON.
        """
        reviewer = self._reviewer(on)
        return enforce(reviewer.review([reviewer.read(text, json_spans)])[0])

    def check_many(self, texts: Iterable[str], *, on: Side = "output") -> list[Verdict]:
        """Judges texts in batches. A `raise` rule shows as a verdict's `action`, so no result is lost."""
        if isinstance(texts, str):
            raise RequestError("check_many takes a list of texts; use check for one")
        reviewer = self._reviewer(on)
        return reviewer.review(map(reviewer.read, texts))

    def stream(self, chunks: Iterable[str], *, on_verdict: OnVerdict | None = None) -> Iterator[str]:
        """Yields text as soon as it is safe to show. The pieces join to `check(text).text`."""
        turn = Turn(self._output, self._watched(), can_retry=False)
        yield from filter(None, map(turn.feed, chunks))
        yield from _conclude(turn, on_verdict)

    async def astream(
        self, chunks: AsyncIterable[str], *, on_verdict: OnVerdict | None = None
    ) -> AsyncIterator[str]:
        """As `stream`. The final check runs on a thread, so a judge does not stall the event loop."""
        import asyncio

        turn = Turn(self._output, self._watched(), can_retry=False)
        async for chunk in chunks:
            if piece := turn.feed(chunk):
                yield piece
        for piece in await asyncio.to_thread(_conclude, turn, on_verdict):
            yield piece

    def wrap(self, function: F, *, on_verdict: OnVerdict | None = None) -> F:
        """Guards a sync or async function that takes a prompt and returns text. Works as a decorator."""
        from handrail.guards.wrapping import wrap

        def begin(messages: Sequence[Mapping[str, Any]]) -> Turn:
            return self._begin(messages, None, None)

        return cast(F, wrap(function, begin, bool(self._input.checks), on_verdict))

    def begin(
        self,
        messages: Sequence[Mapping[str, Any]],
        constraint: Constraint | None = None,
        *,
        bans_enforced: bool = False,
    ) -> Turn:
        """Checks a prompt and starts its turn, for callers that run the model themselves.

        `constraint` is the form the reply will have. `bans_enforced` says that the model is under `bans`.
        """
        return self._begin(messages, constraint, self._watched(constraint is not None, bans_enforced))

    def _begin(
        self,
        messages: Sequence[Mapping[str, Any]],
        constraint: Constraint | None,
        watched: list[Check] | None,
    ) -> Turn:
        turn = Turn(self._output, watched, constraint, can_retry=True)
        turn.admit(messages, self._input)
        return turn

    def _reviewer(self, side: Side) -> Reviewer:
        if side not in ("input", "output"):
            raise RequestError(f"on must be 'input' or 'output', not {side!r}")
        return self._input if side == "input" else self._output

    def _watched(self, may_be_json: bool = False, bans_enforced: bool = False) -> list[Check] | None:
        """The checks that a stream must follow, or None if it can release nothing before the verdict."""
        acting = [check for check in self._output.checks if check.rule.action != "flag"]
        for check in acting:
            rule = check.rule
            if rule.rejects and not (self.early_release or (bans_enforced and rule.action == "prevent")):
                return None
            if rule.action == "redact" and not check.detectors:
                return None
            # JSON is searched decoded, which takes the whole document.
            if check.detectors and (may_be_json or self._output.expects_json):
                return None
        return acting


def _conclude(turn: Turn, on_verdict: OnVerdict | None) -> list[str]:
    rest = turn.finish()
    if on_verdict and turn.verdict:
        on_verdict(turn.verdict)
    return [rest] if rest else []
