"""Putting a guard around any function that asks a model."""

import asyncio
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from handrail.errors import RequestError
from handrail.guards.turn import Turn
from handrail.guards.verdict import Verdict

Begin = Callable[[list[Mapping[str, Any]]], Turn]


def wrap(
    function: Callable[..., Any],
    begin: Begin,
    needs_prompt: bool,
    on_verdict: Callable[[Verdict], object] | None,
) -> Callable[..., Any]:
    def conclude(verdict: Verdict) -> str:
        if on_verdict:
            on_verdict(verdict)
        return verdict.text

    @functools.wraps(function)
    def guarded(*args: Any, **kwargs: Any) -> str:
        call = _Call(function, args, kwargs, needs_prompt)
        turn = begin(call.messages)
        while turn.verdict is None:
            reply = call.ask(turn)
            if inspect.iscoroutine(reply):
                reply.close()
                raise RequestError("the wrapped function returned a coroutine; define it with `async def`")
            turn.feed(reply)
            turn.finish()
        return conclude(turn.verdict)

    @functools.wraps(function)
    async def guarded_async(*args: Any, **kwargs: Any) -> str:
        call = _Call(function, args, kwargs, needs_prompt)
        turn = await asyncio.to_thread(begin, call.messages)
        while turn.verdict is None:
            turn.feed(await call.ask(turn))
            await asyncio.to_thread(turn.finish)
        return conclude(turn.verdict)

    is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
    return guarded_async if is_async else guarded


class _Call:
    """One call's arguments, among which the prompt can be swapped for a redacted or extended one."""

    def __init__(
        self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], needs_prompt: bool
    ) -> None:
        self._function = function
        self._arguments: dict[int | str, Any] = dict([*enumerate(args), *kwargs.items()])
        self._place = _find_prompt(function, self._arguments)
        if self._place is None and needs_prompt:
            raise RequestError(
                "the policy checks input, but it is unclear which argument is the prompt; "
                "call that parameter `prompt` or `messages`"
            )
        prompt = [] if self._place is None else self._arguments[self._place]
        self._is_text = isinstance(prompt, str)
        self.messages = [{"role": "user", "content": prompt}] if self._is_text else prompt

    def ask(self, turn: Turn) -> Any:
        arguments = dict(self._arguments)
        if self._place is not None:
            arguments[self._place] = _as_text(turn.messages) if self._is_text else turn.messages
        args = [value for place, value in arguments.items() if isinstance(place, int)]
        kwargs = {place: value for place, value in arguments.items() if isinstance(place, str)}
        return self._function(*args, **kwargs)


def _find_prompt(function: Callable[..., Any], arguments: dict[int | str, Any]) -> int | str | None:
    """The argument called `prompt` or `messages`, or else the only one that could be a prompt."""
    places = [place for place, value in arguments.items() if _is_prompt(value)]
    if len(places) > 1:
        names: dict[int | str, str] = dict(enumerate(inspect.signature(function).parameters))
        places = [place for place in places if names.get(place, place) in ("prompt", "messages")]
    return places[0] if len(places) == 1 else None


def _is_prompt(value: object) -> bool:
    if isinstance(value, list):
        return bool(value) and all(isinstance(item, Mapping) and "role" in item for item in value)
    return isinstance(value, str)


def _as_text(messages: list[dict[str, Any]]) -> str:
    prompt, *attempts = (message["content"] for message in messages)
    return f"{prompt}\n\nYour last reply was:\n{attempts[-2]}\n\n{attempts[-1]}" if attempts else str(prompt)
