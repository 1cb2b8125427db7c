"""Counts the work of one call, so that no small input can take minutes or gigabytes.

Whatever is cached counts a unit for each byte. A loop that can outgrow its input and caches nothing
counts what takes as long, at about 3 ns a unit. Work that is linear in the input is free.
"""

from threading import get_ident
from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from handrail.errors import LimitError
from handrail.limits import CALL_WORK

_LAPS: Final = 20
_LAP_WORK: Final = CALL_WORK // _LAPS


@mypyc_attr(native_class=False)
class WorkSpent(LimitError):
    """Ends the call. Code that falls back on another way when it meets a limit must let this one pass."""


@final
class _Meter:
    """All threads share it, as a thread-local would slow every step. A lap counts only if the same thread
    ran the one before, so no call is refused for the work of another."""

    def __init__(self) -> None:
        self.spent: i64 = 0
        self.laps: i64 = 0
        self.thread = 0


_METER: Final = _Meter()


def begin_call() -> None:
    _METER.spent = 0
    _METER.laps = 0


def spent() -> int:
    """By this thread's call so far, at least."""
    return _METER.spent + (_METER.laps * _LAP_WORK if _METER.thread == get_ident() else 0)


def spend(work: int) -> None:
    meter = _METER
    meter.spent += work
    if meter.spent < _LAP_WORK:
        return
    thread = get_ident()
    meter.laps = meter.spent // _LAP_WORK + (meter.laps if thread == meter.thread else 0)
    meter.spent %= _LAP_WORK
    meter.thread = thread
    if meter.laps >= _LAPS:
        begin_call()
        raise WorkSpent(f"the constraint needs over {CALL_WORK:,} units of work at once (CALL_WORK)")
