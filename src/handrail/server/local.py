"""Replies from a model in this process."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial

from handrail.errors import DeadEndError
from handrail.generation.batcher import Job
from handrail.generation.model import Model
from handrail.generation.options import Options
from handrail.generation.result import Delta, Result
from handrail.guards import Guard
from handrail.server import translation
from handrail.server.chat import ChatRequest
from handrail.server.compiler import Compiler
from handrail.server.failures import ApiError
from handrail.server.presenting import Presenter
from handrail.server.prompting import Prompter
from handrail.server.replies import Emit, Json, Plan, Usage
from handrail.server.rules import Built
from handrail.server.settings import Settings
from handrail.server.worker import Worker


class LocalSource:
    def __init__(
        self, model: Model, guard: Guard | None, settings: Settings, tool_format: str | None = None
    ) -> None:
        self._model = model
        self._guard = guard
        self._bans = guard.bans if guard else ()
        self._token_limit = settings.max_tokens
        self._prompter = Prompter(model.backend, tool_format)
        self._compiler = Compiler(self._bans, settings.compile_seconds)
        self._worker = Worker(model.batcher())
        self._card = {
            "id": model.backend.name,
            "object": "model",
            "created": int(time.time()),
            "owned_by": "handrail",
            "handrail": {"trace": True},
        }

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        with self._worker.running():
            async with self._compiler.open():
                yield

    async def models(self) -> list[Json]:
        return [self._card]

    async def plan(self, request: ChatRequest) -> Plan:
        name = self._model.backend.name
        if request.model not in (None, name):
            raise ApiError(
                404, f"this server has only the model {name!r}", code="model_not_found", param="model"
            )
        request.model = name
        translation.refuse_other_fields(request)
        options = translation.to_options(request, self._token_limit)
        if request.tools and self._prompter.template_takes_tools:
            options = replace(options, tools=translation.to_tools(request))
        built = await self._compiler.compile(translation.to_rules(request, self._prompter.tool_format))
        return Plan(partial(self._ask, request, options, built), built.form, enforces_bans=True)

    async def _ask(
        self, request: ChatRequest, options: Options, built: Built, messages: list[Json], n: int, emit: Emit
    ) -> Usage:
        loop = asyncio.get_running_loop()
        is_guarded = self._guard is not None
        presenters = [
            Presenter(request, built.calls, is_guarded=is_guarded, has_bans=bool(self._bans))
            for _ in range(n)
        ]

        def on_delta(delta: Delta) -> None:
            # On the model's thread, so that a failure here fails the job.
            loop.call_soon_threadsafe(
                emit, delta.output, presenters[delta.output].piece(delta.text, delta.steps)
            )

        def start() -> Job[list[Result]]:
            schema = request.response_format and request.response_format.json_schema
            prompt = self._prompter.render(messages, built.calls, schema.description if schema else None)
            return self._model.job(
                prompt, built.whole, replace(options, n=n), on_delta=on_delta if request.stream else None
            )

        try:
            results = await self._worker.run(await asyncio.to_thread(start))
        except DeadEndError:
            if is_guarded:  # its message quotes the text so far
                raise DeadEndError(
                    "generation reached a dead end, and backtracking found no way on"
                ) from None
            raise
        for index, (presenter, result) in enumerate(zip(presenters, results, strict=True)):
            if not request.stream:
                emit(index, presenter.piece(result.text, result.steps))
            emit(index, presenter.last_piece(result))
        return Usage(results[0].prompt_tokens, sum(result.output_tokens for result in results))
