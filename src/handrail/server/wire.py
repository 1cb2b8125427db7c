"""Replies in OpenAI's shape: one completion, or chunks as server-sent events."""

import json
import secrets
import time

from handrail.server.chat import ChatRequest
from handrail.server.replies import Call, Json, Piece, Usage

DONE = b"data: [DONE]\n\n"


def encode(data: Json) -> bytes:
    return json.dumps(data, separators=(",", ":")).encode()


def event(data: Json) -> bytes:
    return b"data: " + encode(data) + b"\n\n"


class Writer:
    """Writes the reply to one request."""

    def __init__(self, request: ChatRequest) -> None:
        self._request = request
        self._id = f"chatcmpl-{secrets.token_hex(12)}"
        self._created = int(time.time())
        self._begun: set[int] = set()

    def completion(self, choices: list[Piece], usage: Usage) -> Json:
        return self._envelope("chat.completion") | {
            "choices": [
                self._choice(index, choice) | {"message": _message(choice)}
                for index, choice in enumerate(choices)
            ],
            "usage": _usage(usage),
            "handrail": {"choices": [_report(index, choice) for index, choice in enumerate(choices)]},
        }

    def events(self, index: int, piece: Piece) -> bytes:
        """The role, each call and the end get chunks of their own, as clients that add them up expect."""
        parts: list[tuple[Piece, Json]] = []
        if index not in self._begun:
            self._begun.add(index)
            parts.append((Piece(), {"role": "assistant"}))
        texts = piece.asides | ({"content": piece.content} if piece.content else {})
        if texts or piece.logprobs or piece.steps:
            parts.append((Piece(logprobs=piece.logprobs, steps=piece.steps), texts))
        for number, call in piece.calls.items():
            parts.append((Piece(), {"tool_calls": [{"index": number} | _call(call)]}))
        if piece.finish_reason or piece.report:
            parts.append((Piece(report=piece.report, finish_reason=piece.finish_reason), {}))
        return b"".join(event(self._chunk(index, part, delta)) for part, delta in parts)

    def closing_events(self, usage: Usage) -> bytes:
        if not self._request.stream_options.include_usage:
            return DONE
        return event(self._envelope("chat.completion.chunk") | {"choices": [], "usage": _usage(usage)}) + DONE

    def _chunk(self, index: int, piece: Piece, delta: Json) -> Json:
        chunk = self._envelope("chat.completion.chunk")
        chunk["choices"] = [self._choice(index, piece) | {"delta": delta}]
        if piece.report or piece.steps:
            chunk["handrail"] = {"choices": [_report(index, piece)]}
        return chunk

    def _envelope(self, kind: str) -> Json:
        return {"id": self._id, "object": kind, "created": self._created, "model": self._request.model}

    def _choice(self, index: int, piece: Piece) -> Json:
        logprobs = {"content": piece.logprobs, "refusal": None} if piece.logprobs else None
        return {"index": index, "logprobs": logprobs, "finish_reason": piece.finish_reason}


def _message(choice: Piece) -> Json:
    is_absent = not choice.content and (choice.calls or "refusal" in choice.asides)
    message: Json = {"role": "assistant", "content": None if is_absent else choice.content, "refusal": None}
    if choice.calls:
        message["tool_calls"] = [_call(call) for call in choice.calls.values()]
    return message | choice.asides


def _call(call: Call) -> Json:
    function = {"name": call.name} if call.name else {}
    opening = {"id": call.id, "type": "function"} if call.id else {}
    return {**opening, "function": function | {"arguments": call.arguments}}


def _report(index: int, piece: Piece) -> Json:
    return {"index": index, **piece.report, **({"steps": piece.steps} if piece.steps else {})}


def _usage(usage: Usage) -> Json:
    return usage._asdict() | {"total_tokens": sum(usage)}
