"""Builds constraints without letting a bad or slow one stall the server.

The engine holds the interpreter's lock while it works, so a thread is no protection. A constraint is first
built in a trial process, which dies if that takes too long, and is built here only once it has proved quick.
"""

import asyncio
import json
import signal
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from cachetools import LRUCache

from handrail.constraints.base import Constraint
from handrail.errors import ConstraintError
from handrail.server import trial
from handrail.server.rules import Built, Rules

MAX_TRIALS = 16
_PATIENCE_SECONDS = 0.05  # with every trial process busy for this long, another is started
_CACHE_CHARACTERS = 4 << 20  # of source text
_LEAST_CHARACTERS = 16 << 10  # what even the shortest counts as
_LONGEST_ANSWER = 1 << 26


class Compiler:
    def __init__(self, bans: Sequence[Constraint], seconds: float) -> None:
        """`bans` are the policy's, which apply on top of every request's rules."""
        self._bans = bans
        self._seconds = seconds
        # A refusal is kept as its message, since an exception would keep its request alive.
        self._cache: LRUCache[str, tuple[int, Built | str]] = LRUCache(
            _CACHE_CHARACTERS, lambda entry: entry[0]
        )
        self._idle: asyncio.Queue[Process] = asyncio.Queue()
        self._processes: set[Process] = set()
        self._starting: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        try:
            await self._start_process()
            yield
        finally:
            if self._starting:
                await asyncio.wait([self._starting])
            for process in list(self._processes):
                await self._end(process)

    async def compile(self, rules: Rules) -> Built:
        source = json.dumps(vars(rules))
        if source in self._cache:
            _, outcome = self._cache[source]
        else:
            refusal = None if rules == Rules() else await self._try(source)
            outcome = refusal or await asyncio.to_thread(self._build, rules)
            self._cache[source] = min(max(len(source), _LEAST_CHARACTERS), _CACHE_CHARACTERS), outcome
        if isinstance(outcome, str):
            raise ConstraintError(outcome)
        return outcome

    def _build(self, rules: Rules) -> Built:
        built = rules.build()
        for ban in self._bans:
            built = replace(built, whole=ban if built.whole is None else built.whole & ban)
        return built

    async def _try(self, source: str) -> str | None:
        process = await self._take_process()
        assert process.stdin and process.stdout
        spare = asyncio.get_running_loop().call_later(_PATIENCE_SECONDS, self._add_spare)
        try:
            process.stdin.write(source.encode() + b"\n")
            answer = await process.stdout.readline()
        except asyncio.CancelledError:
            await self._end(process)
            raise
        finally:
            spare.cancel()
        if answer:
            self._idle.put_nowait(process)
            refusal: str | None = json.loads(answer)
            return refusal
        self._processes.discard(process)
        status = await process.wait()
        if sys.platform != "win32" and status == -signal.SIGPROF:
            return trial.too_slow(self._seconds)
        raise ConstraintError(f"the process that was compiling the constraint died, with status {status}")

    async def _take_process(self) -> Process:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    process = await self._idle.get()
                if process.returncode is None:
                    return process
                self._processes.discard(process)
            if self._starting and self._starting.done():
                started, self._starting = self._starting, None
                started.result()  # a failure to start is this request's failure
            self._add_spare()

    def _add_spare(self) -> None:
        is_starting = self._starting and not self._starting.done()
        if self._idle.empty() and not is_starting and len(self._processes) < MAX_TRIALS:
            self._starting = asyncio.create_task(self._start_process())

    async def _start_process(self) -> None:
        command = [sys.executable, "-P", "-m", trial.__name__, str(self._seconds)]
        process = await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, limit=_LONGEST_ANSWER
        )
        self._processes.add(process)
        assert process.stdout
        if not await process.stdout.readline():
            self._processes.discard(process)
            raise OSError("cannot start a process to try constraints in")
        self._idle.put_nowait(process)

    async def _end(self, process: Process) -> None:
        self._processes.discard(process)
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
