"""One byte budget for everything that constraints share.

Interning only saves work: no result depends on two equal objects being the same one. So eviction
drops every table at once, and live matchers carry on with the objects they hold.
"""

from itertools import count
from typing import Any, Final, TypeVar

from mypy_extensions import mypyc_attr

from handrail.engine.work import spend
from handrail.limits import CACHE_BYTES

Table = TypeVar("Table", bound=dict[Any, Any])

EMPTY_LIST: Final[list[Any]] = []
"""For fields that are replaced and never changed. Each new list would be work for the collector."""


@mypyc_attr(acyclic=True)
class Memoising:
    """Remembers results on itself, and lets go of them at eviction."""

    def forget(self) -> None:
        raise NotImplementedError


class _Generation:
    def __init__(self) -> None:
        self.size = 0
        self.tables: list[dict[Any, Any]] = []
        self.holders: list[Memoising] = []
        self.borrowers: dict[int, Memoising] = {}


_GENERATION: Final = _Generation()
_IDS: Final = count(1)


def new_id() -> int:
    """Never reused, so a key made of ids stays right across evictions."""
    return next(_IDS)


def paired(first: int, second: int) -> int:
    """One key for two ids, by Cantor's pairing: much cheaper than a tuple."""
    return ((first + second) * (first + second + 1) >> 1) + second


def shared(table: Table) -> Table:
    _GENERATION.tables.append(table)
    return table


def hold(holder: Memoising, size: int) -> None:
    charge(size)
    _GENERATION.holders.append(holder)


def charge(size: int) -> None:
    """Count bytes about to be cached. Call it before publishing the entry, as it may evict."""
    spend(size)
    _GENERATION.size += size
    if _GENERATION.size > CACHE_BYTES:
        evict()


def lend(holder: Memoising) -> None:
    """Like `hold`, for a holder that calls `give_back` when its owner goes."""
    _GENERATION.borrowers[id(holder)] = holder


def give_back(holder: Memoising, size: int) -> None:
    if _GENERATION.borrowers.pop(id(holder), None) is not None:
        _GENERATION.size -= size


def evict() -> None:
    holders = _GENERATION.holders + list(_GENERATION.borrowers.values())
    _GENERATION.borrowers = {}
    _GENERATION.holders = []
    _GENERATION.size = 0
    for table in _GENERATION.tables:
        table.clear()
    for holder in holders:
        holder.forget()
