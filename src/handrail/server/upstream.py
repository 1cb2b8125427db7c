"""Replies from another OpenAI-compatible server.

A reply is rebuilt from the fields that a guard knows how to check, so nothing else in it can carry text past.
"""

import json
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from functools import partial
from typing import Any

import httpx2
from pydantic import BaseModel, Field, ValidationError

from handrail.constraints import json_schema
from handrail.errors import RequestError
from handrail.server.chat import ChatRequest
from handrail.server.failures import ApiError, unsupported
from handrail.server.replies import Call, Emit, Json, Piece, Plan, Usage
from handrail.server.settings import Settings

_TIMEOUT = httpx2.Timeout(600, connect=10)
_ASIDES = {"refusal", "reasoning", "reasoning_content"}
# What these ask for would come back in fields that are left out.
_UNCHECKABLE = ("audio", "echo", "function_call", "functions", "prompt_logprobs", "return_token_ids")
# Any other refusal, such as a 401, is a matter between this server and the upstream.
_CLIENT_FAULTS = (400, 404, 413, 422, 429)


class _Function(BaseModel):
    name: str | None = None
    arguments: str | None = None


class _Call(BaseModel):
    index: int | None = None
    id: str | None = None
    function: _Function = _Function()


class _Message(BaseModel):
    content: str | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[_Call] | None = None


class _Alternative(BaseModel):
    token: str
    logprob: float | None
    bytes: list[int] | None = None


class _Token(_Alternative):
    top_logprobs: list[_Alternative] = []


class _Logprobs(BaseModel):
    content: list[_Token] | None = None


class _Choice(BaseModel):
    index: int = Field(0, ge=0)
    message: _Message | None = None
    delta: _Message | None = None
    logprobs: _Logprobs | None = None
    finish_reason: str | None = None

    def to_piece(self) -> Piece:
        message = self.delta or self.message or _Message()
        piece = Piece(
            message.content or "",
            {name: text for name, text in message.model_dump(include=_ASIDES).items() if text},
            logprobs=[token.model_dump() for token in self.logprobs and self.logprobs.content or []],
            finish_reason=self.finish_reason,
        )
        for position, call in enumerate(message.tool_calls or []):
            stretch = Call(call.id or "", call.function.name or "", call.function.arguments or "")
            piece.add(Piece(calls={position if call.index is None else call.index: stretch}))
        return piece


class _Usage(BaseModel):
    prompt_tokens: int = 0
    completion_tokens: int = 0


class _Completion(BaseModel):
    """A whole completion or one chunk. An error in place of either has no choices."""

    choices: list[_Choice]
    usage: _Usage | None = None


class _Models(BaseModel):
    data: list[dict[str, Any]]


class UpstreamSource:
    def __init__(self, url: str, api_key: str | None, settings: Settings) -> None:
        """`url` is what an OpenAI client takes as its base URL. A bare host is taken to serve at /v1."""
        try:
            base = httpx2.URL(url)
        except httpx2.InvalidURL as error:
            raise RequestError(f"the upstream is not a URL: {error}") from error
        if base.scheme not in ("http", "https") or not base.host:
            raise RequestError("the upstream must be a URL such as http://127.0.0.1:8080/v1")
        self._client = httpx2.AsyncClient(
            base_url=base.copy_with(path="/v1") if base.path == "/" else base,
            headers={"Authorization": f"Bearer {api_key}"} if api_key else None,
            timeout=_TIMEOUT,
            limits=httpx2.Limits(max_connections=None),  # the server's own queue bounds them
        )
        self._max_tokens = settings.max_tokens
        self._any_json = json_schema(True)

    def open(self) -> AbstractAsyncContextManager[object]:
        return self._client

    async def models(self) -> list[Json]:
        with _blaming_upstream():
            response = await self._client.get("models")
            await _require_success(response)
            cards = _Models.model_validate_json(response.content).data
        return [card | {"handrail": {"trace": False}} for card in cards]

    async def plan(self, request: ChatRequest) -> Plan:
        body = request.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude={"messages", "n"})
        if body.pop("handrail", None):
            raise unsupported("handrail", "needs a local model, and this server passes requests to another")
        for name in _UNCHECKABLE:
            if body.get(name, False) is not False:
                raise unsupported(name, "asks for output that a policy cannot check")
        request.token_budget(self._max_tokens)
        if request.stream:
            body["stream_options"] = {"include_usage": True}
        has_format = request.response_format and request.response_format.type != "text"
        may_be_json = has_format or request.structured_outputs or request.grammar
        return Plan(partial(self._ask, body), self._any_json if may_be_json else None, enforces_bans=False)

    async def _ask(self, body: Json, messages: list[Json], n: int, emit: Emit) -> Usage:
        body = body | {"messages": messages} | ({"n": n} if n > 1 else {})
        usage, unfinished = Usage(), set(range(n))
        with _blaming_upstream():
            async with self._client.stream("POST", "chat/completions", json=body) as response:
                await _require_success(response)
                async for data in _documents(response):
                    completion = _Completion.model_validate_json(data)
                    for choice in completion.choices:
                        if choice.index in unfinished:
                            emit(choice.index, choice.to_piece())
                        if choice.finish_reason:
                            unfinished.discard(choice.index)
                    if completion.usage:
                        usage = Usage(completion.usage.prompt_tokens, completion.usage.completion_tokens)
        if unfinished:
            raise ApiError(502, "the upstream's reply ended before it was finished", code="upstream_error")
        return usage


async def _documents(response: httpx2.Response) -> AsyncIterator[str | bytes]:
    if not response.headers.get("content-type", "").startswith("text/event-stream"):
        yield await response.aread()
        return
    async for event in httpx2.EventSource(response):
        if event.data and event.data != "[DONE]":
            yield event.data


async def _require_success(response: httpx2.Response) -> None:
    """Only a complaint about the request is passed on: a server error can quote the model's text."""
    if response.is_success:
        return
    message = f"the upstream answered {response.status_code}"
    if response.status_code not in _CLIENT_FAULTS:
        raise ApiError(502, message, code="upstream_error")
    try:
        message += f": {json.loads(await response.aread())['error']['message']}"
    except (ValueError, LookupError, TypeError):
        message += f" {response.reason_phrase}"
    raise ApiError(response.status_code, message, code="upstream_error")


@contextmanager
def _blaming_upstream() -> Iterator[None]:
    try:
        yield
    except httpx2.HTTPError as error:
        status = 504 if isinstance(error, httpx2.TimeoutException) else 502
        raise ApiError(
            status, f"the upstream failed: {type(error).__name__}", code="upstream_error"
        ) from None
    except ValidationError:
        raise ApiError(
            502, "the upstream sent an error, or not OpenAI's format", code="upstream_error"
        ) from None
