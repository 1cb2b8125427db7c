"""The library's steps and results as the pieces of a choice."""

import math
import secrets
from collections.abc import Sequence
from dataclasses import replace

from handrail.constraints.tools import Delta, ToolCalls
from handrail.generation.explanation import describe_result, describe_step
from handrail.generation.result import Result
from handrail.generation.trace import Candidate, Step
from handrail.server.chat import ChatRequest
from handrail.server.replies import Call, Json, Piece

_NO_CHANCE = -9999.0  # how OpenAI writes the logarithm of 0


class Presenter:
    """Presents one choice.

    Under a policy it leaves out text that is no part of the reply, since no guard will see that: a refused
    value, a search's other outputs and, if the policy bans words, the tokens that were not taken.
    """

    def __init__(
        self, request: ChatRequest, calls: ToolCalls | None, *, is_guarded: bool, has_bans: bool
    ) -> None:
        self._request = request
        self._parser = calls.parser() if calls else None
        self._is_guarded = is_guarded
        self._has_bans = has_bans
        self._has_called = False

    def piece(self, text: str, steps: Sequence[Step]) -> Piece:
        piece = Piece(text) if self._parser is None else self._parsed(self._parser.feed(text))
        if self._has_bans:
            steps = [replace(step, candidates=()) for step in steps]
        if self._request.logprobs:
            piece.logprobs = [self._logprobs(step) for step in steps if not step.is_end]
        if self._request.handrail.trace:
            piece.steps = [describe_step(step) for step in steps]
        return piece

    def last_piece(self, result: Result) -> Piece:
        piece = Piece() if self._parser is None else self._parsed(self._parser.finish())
        piece.report = describe_result(replace(result, steps=())) | {"allowed_mass": result.allowed_mass}
        del piece.report["text"], piece.report["steps"], piece.report["finish_reason"]
        if self._is_guarded:
            _withhold(piece.report)
        if result.abstention:
            piece.asides["refusal"] = piece.report["abstention"]
        is_cut = result.finish_reason == "length"
        piece.finish_reason = "length" if is_cut else "tool_calls" if self._has_called else "stop"
        return piece

    def _parsed(self, deltas: list[Delta]) -> Piece:
        piece = Piece()
        for kind, text, number in deltas:
            if number is None:
                piece.add(Piece(text) if kind == "content" else Piece(asides={"reasoning_content": text}))
            else:
                call = Call(f"call_{secrets.token_hex(12)}", text) if kind == "name" else Call(arguments=text)
                piece.add(Piece(calls={number: call}))
                self._has_called = True
        return piece

    def _logprobs(self, step: Step) -> Json:
        alternatives = step.candidates[: self._request.top_logprobs]
        return _logprob(step) | {"top_logprobs": [_logprob(candidate) for candidate in alternatives]}


def _logprob(token: Candidate) -> Json:
    logprob = math.log(token.raw_probability) if token.raw_probability else _NO_CHANCE
    return {"token": token.text, "logprob": logprob, "bytes": list(token.token)}


def _withhold(report: Json) -> None:
    if report["abstention"]:
        report.update(abstention="a value was forced beyond min_mass", fields={})
    if report["estimate"]:
        report["estimate"]["probabilities"] = {}
    for field in report["fields"].values():
        field["wanted"] = None
