"""One chat request, from its body to its last piece: the queue, the source and the policy."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from handrail.guards import Guard
from handrail.server.chat import ChatRequest
from handrail.server.failures import ApiError
from handrail.server.guarding import GuardedAsk
from handrail.server.metrics import Metrics
from handrail.server.replies import Emit, Piece, Source, Usage
from handrail.server.settings import Settings


class Service:
    def __init__(self, source: Source, guard: Guard | None, settings: Settings) -> None:
        self.source = source
        self.settings = settings
        self.metrics = Metrics()
        self._guard = guard
        self._places = asyncio.Semaphore(settings.max_running)
        self._admitted = 0
        self._running = 0
        self.metrics.running.set_function(lambda: self._running)
        self.metrics.waiting.set_function(lambda: self._admitted - self._running)

    async def answer(self, request: ChatRequest, emit: Emit) -> Usage:
        """Cancelling this stops the work, wherever it has got to."""

        def count_findings(index: int, piece: Piece) -> None:
            for finding in piece.report.get("guard", {}).get("findings", []):
                self.metrics.findings.labels(finding["rule"], finding["action"]).inc()
            emit(index, piece)

        messages = [message.model_dump(mode="json", exclude_unset=True) for message in request.messages]
        with self._admission():
            plan = await self.source.plan(request)  # so that a slow schema keeps no one out of a place
            async with self._places:
                self._running += 1
                try:
                    if self._guard is None:
                        usage = await plan.ask(messages, request.n, emit)
                    else:
                        names = {tool.function.name for tool in request.tools}
                        usage = await GuardedAsk(self._guard, plan, names, count_findings).run(
                            messages, request.n
                        )
                finally:
                    self._running -= 1
        self.metrics.tokens.labels("prompt").inc(usage.prompt_tokens)
        self.metrics.tokens.labels("completion").inc(usage.completion_tokens)
        return usage

    @contextmanager
    def _admission(self) -> Iterator[None]:
        if self._admitted >= self.settings.max_running + self.settings.max_waiting:
            raise ApiError(429, "the server's queue is full; try again shortly", code="queue_full")
        self._admitted += 1
        try:
            yield
        finally:
            self._admitted -= 1
