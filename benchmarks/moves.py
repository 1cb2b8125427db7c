"""Steps that also roll back or fork, as speculative decoding and beam search do."""

from collections.abc import Callable
from typing import Any

from benchmarks.engines import Cursor, Engine


def rolling_back(engine: Engine, matcher: Any) -> Cursor:
    """Each token is first taken as a draft, given a mask, and undone."""
    fill_mask, advance, is_complete = engine.cursor(matcher)

    def advance_twice(token_id: int) -> bool:
        if not advance(token_id):
            return False
        fill_mask()
        matcher.rollback(1)
        return advance(token_id)

    return Cursor(fill_mask, advance_twice, is_complete)


def forking(engine: Engine, matcher: Any) -> Cursor:
    """Each token is taken by a new copy."""
    cursor = engine.cursor(matcher)

    def advance_a_copy(token_id: int) -> bool:
        nonlocal matcher, cursor
        matcher = engine.fork(matcher)
        cursor = engine.cursor(matcher)
        return cursor.advance(token_id)

    return Cursor(lambda: cursor.fill_mask(), advance_a_copy, lambda: cursor.is_complete())


MOVES: dict[str, Callable[[Engine, Any], Cursor]] = {"rollback": rolling_back, "fork": forking}
