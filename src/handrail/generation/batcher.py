"""Jobs that pause whenever they need the model, and the batcher that lets them share its passes."""

import threading
from collections import deque
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from handrail.generation.backend import Backend, Logits, Query, Tokens

T = TypeVar("T")

# One job asks for at most about this many sequences at once, which bounds the logits held in memory.
MAX_WIDTH = 64
# While other jobs wait, a pass reads this many times the back end's draft capacity of a long prompt.
_READING_PACE = 8


class Drafted(NamedTuple):
    """Asks for a row of logits after `tokens`, and after each guessed token that there is room for."""

    tokens: Tokens
    draft: Tokens


Need = Query | Drafted
# A job yields what it needs, is sent one array for each need, and returns its result.
Job = Generator[Sequence[Need], Sequence[Logits], T]


def gather(jobs: Iterable[Job[T]]) -> Job[list[T]]:
    """One job that runs many side by side, starting each as room comes. It fails if any of them does."""
    waiting = enumerate(jobs)
    results: dict[int, T] = {}
    running: list[tuple[int, Job[T], Sequence[Need]]] = []

    def resume(index: int, job: Job[T], answers: Sequence[Logits] | None) -> None:
        try:
            running.append((index, job, next(job) if answers is None else job.send(answers)))
        except StopIteration as finished:
            results[index] = finished.value

    while True:
        width = sum(len(needs) for _, _, needs in running)
        if width < MAX_WIDTH and (started := next(waiting, None)):
            resume(*started, None)
            continue
        if not running:
            return [results[index] for index in sorted(results)]
        answers = iter((yield [need for _, _, needs in running for need in needs]))
        paused, running = running, []
        for index, job, needs in paused:
            resume(index, job, list(islice(answers, len(needs))))


@dataclass
class _Task:
    job: Job[Any]
    future: Future[Any]
    needs: Sequence[Need] = ()
    tokens_read: int = 0


class Batcher:
    """Drives independent jobs through shared forward passes. Jobs may join or be cancelled at any time.

    Any thread may `submit`; one thread calls `step`. A job that fails takes no other with it.
    """

    def __init__(self, backend: Backend, lock: threading.Lock) -> None:
        self._backend = backend
        self._lock = lock
        self._arrivals: deque[_Task] = deque()
        self._running: list[_Task] = []

    def submit(self, job: Job[T]) -> Future[T]:
        """The future takes the job's result or error. Cancelling it stops the job before the next pass."""
        future: Future[T] = Future()
        self._arrivals.append(_Task(job, future))
        return future

    def step(self) -> bool:
        """Runs at most one pass, and says whether any job is left."""
        while self._arrivals:
            self._resume(self._arrivals.popleft(), None)
        tasks = [task for task in self._running if not task.future.cancelled()]
        self._running = []
        if tasks:
            self._serve(tasks)
        return bool(self._running or self._arrivals)

    def _serve(self, tasks: list[_Task]) -> None:
        readings = [self._next_reading(task) if len(tasks) > 1 else [] for task in tasks]
        needs = [
            need for task, reading in zip(tasks, readings, strict=True) for need in reading or task.needs
        ]
        draft_length = self._backend.draft_capacity // len(needs)
        try:
            with self._lock:
                answers = iter(self._backend.forward([_to_query(need, draft_length) for need in needs]))
        except Exception as error:
            if len(tasks) == 1:
                _fail(tasks[0], error)
            else:  # find out whose fault it was
                for task in tasks:
                    self._serve([task])
            return
        for task, reading in zip(tasks, readings, strict=True):
            task.tokens_read = len((reading or task.needs)[0].tokens)
            own_answers = list(islice(answers, len(reading or task.needs)))
            if reading:
                self._running.append(task)
            else:
                self._resume(task, own_answers)

    def _next_reading(self, task: _Task) -> Sequence[Need]:
        """A piece of the task's prompt to put in the cache first, if the whole would hold the others up."""
        tokens, pace = task.needs[0].tokens, _READING_PACE * self._backend.draft_capacity
        return [Query(tokens[: task.tokens_read + pace])] if 0 < pace < len(tokens) - task.tokens_read else []

    def _resume(self, task: _Task, answers: Sequence[Logits] | None) -> None:
        try:
            task.needs = next(task.job) if answers is None else task.job.send(answers)
        except StopIteration as finished:
            if task.future.set_running_or_notify_cancel():
                task.future.set_result(finished.value)
        except Exception as error:
            _fail(task, error)
        else:
            self._running.append(task)


def _fail(task: _Task, error: Exception) -> None:
    if task.future.set_running_or_notify_cancel():
        task.future.set_exception(error)


def _to_query(need: Need, draft_length: int) -> Query:
    if isinstance(need, Query):
        return need
    draft = need.draft[:draft_length]
    return Query(need.tokens + draft, 1 + len(draft))
