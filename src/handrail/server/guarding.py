"""A policy between a source of replies and the client."""

import asyncio
from collections.abc import Collection
from dataclasses import asdict

from handrail.guards import Guard, Verdict
from handrail.guards.turn import Turn
from handrail.server.replies import Emit, Json, Piece, Plan, Usage


class GuardedAsk:
    """Content flows as the guard releases it. Everything else about a choice waits for the verdict.

    Verdicts are reached on other threads, because a judge can take seconds.
    """

    def __init__(self, guard: Guard, plan: Plan, tool_names: Collection[str], emit: Emit) -> None:
        self._guard = guard
        self._plan = plan
        self._tool_names = tool_names
        self._emit = emit
        self._usage = Usage()

    async def run(self, messages: list[Json], n: int) -> Usage:
        def begin() -> Turn:
            return self._guard.begin(messages, self._plan.form, bans_enforced=self._plan.enforces_bans)

        turns = [await asyncio.to_thread(begin)]
        if (verdict := turns[0].verdict) is not None:  # the prompt was rejected
            for index in range(n):
                report = _describe({"messages": verdict})
                self._emit(index, Piece(verdict.text, report=report, finish_reason="content_filter"))
            return self._usage
        turns += [await asyncio.to_thread(begin) for _ in range(n - 1)]
        for index, (turn, reply) in enumerate(zip(turns, await self._attempt(turns, 0), strict=True)):
            while (last := await asyncio.to_thread(self._conclude, turn, reply)) is None:
                (reply,) = await self._attempt([turn], index)
            self._emit(index, last)
        return self._usage

    async def _attempt(self, turns: list[Turn], first_index: int) -> list[Piece]:
        replies = [Piece() for _ in turns]

        def hold(index: int, piece: Piece) -> None:
            replies[index].add(piece)
            if shown := turns[index].feed(piece.content):
                self._emit(first_index + index, Piece(shown))

        usage = await self._plan.ask(turns[0].messages, len(turns), hold)
        self._usage = Usage(*map(sum, zip(self._usage, usage, strict=True)))
        return replies

    def _conclude(self, turn: Turn, reply: Piece) -> Piece | None:
        """The last piece of the choice, or None if the model is to try again."""
        rest = turn.finish()
        if turn.verdict is None:
            return None
        verdicts = {"content": turn.verdict}
        if not turn.verdict.rejected:
            verdicts |= self._clean_other_texts(reply)
        report = _describe(verdicts)
        if rejection := next((verdict for verdict in verdicts.values() if verdict.rejected), None):
            if not turn.verdict.rejected:  # as for content, a message that comes late is set apart
                rest = "\n\n" * (len(rest) < len(turn.verdict.text)) + rejection.text
            return Piece(rest, report=report, finish_reason="content_filter")
        last = Piece(rest, reply.asides, reply.calls, report=report, finish_reason=reply.finish_reason)
        if all(verdict.passed for verdict in verdicts.values()):
            last.report |= reply.report
            last.logprobs = _spelling(reply.content, reply.logprobs)
            last.steps = _spelling(reply.content, reply.steps)
        return last

    def _clean_other_texts(self, reply: Piece) -> dict[str, Verdict]:
        """Redacts the reply's calls and asides in place, and gives each verdict by its text's place."""
        verdicts: dict[str, Verdict] = {}

        def clean(place: str, text: str) -> str:
            verdicts[place] = self._guard.check(text, json_spans=[(0, len(text))])
            return verdicts[place].text

        reply.asides = {name: clean(name, text) for name, text in reply.asides.items()}
        for index, call in reply.calls.items():
            call.arguments = clean(f"tool_calls.{index}.arguments", call.arguments)
            if call.name not in self._tool_names:  # an upstream's model can make one up
                call.name = clean(f"tool_calls.{index}.name", call.name)
        return verdicts


def _spelling(content: str, tokens: list[Json]) -> list[Json]:
    """The leading tokens that spell checked text. Others, such as a stop string's, no guard has seen."""
    data, offset = content.encode(errors="surrogatepass"), 0
    for count, token in enumerate(tokens):
        spelled = token["token"].encode() if token.get("bytes") is None else bytes(token["bytes"])
        if not data.startswith(spelled, offset):
            return tokens[:count]
        offset += len(spelled)
    return tokens


def _describe(verdicts: dict[str, Verdict]) -> Json:
    findings = [
        asdict(finding) | {"place": "messages" if finding.on == "input" else place}
        for place, verdict in verdicts.items()
        for finding in verdict.findings
    ]
    return {"guard": {"passed": all(verdict.passed for verdict in verdicts.values()), "findings": findings}}
