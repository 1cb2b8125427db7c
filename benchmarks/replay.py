"""Replay tokenised texts through an engine, in a child process that may hang or crash without harm."""

import multiprocessing
from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from time import perf_counter, perf_counter_ns
from typing import Any, NamedTuple

from benchmarks.engines import Cursor, Engine, Kind
from handrail.errors import DeadEndError

# A case counts under the first of these that applies to it.
FAULTS = ("crashed", "timed out", "refused", "accepted invalid", "rejected valid")
COLD_TURNS = 3


class Instance(NamedTuple):
    valid: bool
    token_ids: list[int]


class Case(NamedTuple):
    name: str
    kind: Kind
    source: Any
    instances: list[Instance]


class Failure(NamedTuple):
    fault: str
    error: str
    instance: int | None = None
    tokens_taken: int = 0


@dataclass
class Outcome:
    seconds: float = 0.0
    first_mask_ns: int = 0
    steps_ns: "array[int]" = field(default_factory=lambda: array("q"))
    failures: list[Failure] = field(default_factory=list)

    @property
    def request_ms(self) -> float:
        return (self.first_mask_ns + sum(self.steps_ns)) / 1e6

    @property
    def verdict(self) -> str:
        return min((failure.fault for failure in self.failures), key=FAULTS.index, default="passed")


class Run(NamedTuple):
    vocabulary_seconds: float
    outcomes: list[Outcome]


def replay(engine: Engine, case: Case) -> Outcome:
    """Compile a case and walk each of its instances, in this process."""
    outcome = Outcome()
    started = perf_counter_ns()
    try:
        start = engine.compile(case.kind, case.source)
        start().fill_mask()
        outcome.first_mask_ns = perf_counter_ns() - started
        for index, instance in enumerate(case.instances):
            if failure := _judge(engine, start(), instance, outcome.steps_ns):
                outcome.failures.append(failure._replace(instance=index))
    except Exception as error:
        refused = isinstance(error, engine.refusals) and not outcome.first_mask_ns
        outcome.failures.append(Failure("refused" if refused else "crashed", _describe(error)))
    outcome.seconds = (perf_counter_ns() - started) / 1e9
    return outcome


def _judge(engine: Engine, cursor: Cursor, instance: Instance, steps_ns: "array[int]") -> Failure | None:
    fill_mask, advance, is_complete = cursor
    words = engine.bitmask[0].data
    taken = 0
    try:
        for token_id in instance.token_ids:
            word, bit = token_id >> 5, 1 << (token_id & 31)
            started = perf_counter_ns()
            fill_mask()
            advanced = words[word] & bit and advance(token_id)
            steps_ns.append(perf_counter_ns() - started)
            if not advanced:
                if engine.advance_follows_mask and (words[word] & bit or advance(token_id)):
                    return Failure("crashed", "fill_mask and advance disagree", tokens_taken=taken)
                break
            taken += 1
        all_allowed = taken == len(instance.token_ids)
        if (all_allowed and is_complete()) == instance.valid:
            return None
    except Exception as error:
        # A constraint that is not exact may find out late that an invalid text leads nowhere.
        if isinstance(error, DeadEndError) and not instance.valid:
            return None
        return Failure("crashed", _describe(error), tokens_taken=taken)
    if not instance.valid:
        return Failure("accepted invalid", "every token was allowed", tokens_taken=taken)
    reason = "the text is not complete" if all_allowed else "the next token is banned"
    return Failure("rejected valid", reason, tokens_taken=taken)


def _describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def run(make_engine: Callable[[], Engine], cases: Sequence[Case], timeout: float) -> Run:
    """Replay all cases in order. After one that crashes or takes `timeout` seconds, a new process goes on."""
    # A forked child inherits the corpus, so the collector has a heap of realistic size to walk.
    context = multiprocessing.get_context("fork")
    outcomes: list[Outcome] = []
    vocabulary_seconds = []
    while len(outcomes) < len(cases):
        receiver, sender = context.Pipe(duplex=False)
        child = context.Process(target=_serve, args=(make_engine, cases[len(outcomes) :], sender))
        child.start()
        sender.close()
        try:
            vocabulary_seconds.append(receiver.recv())
            _collect(receiver, outcomes, len(cases), timeout)
        except EOFError:
            raise SystemExit("the engine could not start") from None
        finally:
            child.kill()
            child.join()
    return Run(vocabulary_seconds[0], outcomes)


def run_cold(engines: Sequence[Callable[[], Engine]], case: Case, timeout: float) -> list[Outcome]:
    """Each engine's fastest of a few turns at one case, each in a new process. One turn is mostly noise."""
    best = [run(engine, [case], timeout).outcomes[0] for engine in engines]
    for _ in range(COLD_TURNS - 1):
        for index, engine in enumerate(engines):
            if not best[index].failures:
                turn = run(engine, [case], timeout).outcomes[0]
                best[index] = min(best[index], turn, key=lambda outcome: outcome.seconds)
    return best


def _serve(make_engine: Callable[[], Engine], cases: Sequence[Case], sender: Connection) -> None:
    engine = make_engine()
    sender.send(engine.vocabulary_seconds)
    for case in cases:
        sender.send(replay(engine, case))


def _collect(receiver: Connection, outcomes: list[Outcome], count: int, timeout: float) -> None:
    while len(outcomes) < count:
        started = perf_counter()
        if not receiver.poll(timeout):
            outcomes.append(Outcome(timeout, failures=[Failure("timed out", f"no answer in {timeout:g} s")]))
            return
        try:
            outcomes.append(receiver.recv())
        except EOFError:
            outcomes.append(
                Outcome(perf_counter() - started, failures=[Failure("crashed", "the process died")])
            )
            return
