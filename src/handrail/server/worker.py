"""The one thread that runs the model, so that concurrent requests share its passes."""

import asyncio
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from handrail.errors import LimitError
from handrail.generation.batcher import Batcher, Job

T = TypeVar("T")

# Processor time that a job may spend between passes: a reserve, and more for each row of logits it is given.
# A usual row takes about a millisecond.
RESERVE_SECONDS = 2.0
SECONDS_PER_ROW = 0.05


class Worker:
    def __init__(self, batcher: Batcher) -> None:
        self._batcher = batcher
        self._has_work = threading.Event()
        self._is_stopping = False

    @contextmanager
    def running(self) -> Iterator[None]:
        thread = threading.Thread(target=self._work, name="handrail-model", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._is_stopping = True
            self._has_work.set()
            thread.join()

    async def run(self, job: Job[T]) -> T:
        """Cancelling this takes the job out before the next pass."""
        future = self._batcher.submit(_metered(job))
        self._has_work.set()
        return await asyncio.wrap_future(future)

    def _work(self) -> None:
        while not self._is_stopping:
            self._has_work.wait()
            self._has_work.clear()
            while not self._is_stopping and self._batcher.step():
                pass


def _metered(job: Job[T]) -> Job[T]:
    """Ends a job whose masks are so slow that it holds up the others, which wait for it at every pass."""
    credit, answers = RESERVE_SECONDS, None
    while True:
        started = time.thread_time()
        try:
            needs = next(job) if answers is None else job.send(answers)
        except StopIteration as finished:
            result: T = finished.value
            return result
        credit -= time.thread_time() - started
        if credit < 0:
            raise LimitError("the constraint takes too long at each token for a server that others share")
        answers = yield needs
        credit = min(credit, RESERVE_SECONDS) + SECONDS_PER_ROW * sum(map(len, answers))
