"""Lazy repeats. They change where a match ends, not whether there is one, so only a search heeds them."""

from __future__ import annotations

from typing import Final

from handrail.engine.assertions import Behind, ahead
from handrail.engine.charset import ALL_CHARS
from handrail.engine.expression import UNBOUNDED, Expression
from handrail.engine.operators import ANYTHING, Concat, Either, Repeat, concat, either, repeat
from handrail.engine.work import spend

# An assertion that always holds. Written before a repeat, it marks that repeat as lazy.
LAZY: Final = Behind(ALL_CHARS, True)


def stop_early(tree: Expression, rest: Expression = ANYTHING) -> Expression:
    """Lets each lazy repeat take a further turn only where what follows it, then `rest`, cannot match."""
    if not tree.has_assertions:
        return tree
    spend(200)
    if isinstance(tree, Either):
        return either([stop_early(option, rest) for option in tree.options])
    if isinstance(tree, Repeat):
        if tree.high == 1:
            return repeat(stop_early(tree.body, rest), tree.low, 1)
        # A body that can be empty could leave every character to its next turn, and so lose the match.
        if tree.high == UNBOUNDED and tree.low <= 1 and tree.body.min_length > 0:
            return repeat(stop_early(tree.body, concat(repeat(tree.body), rest)), tree.low)
        return tree  # what follows differs from turn to turn of a counted group
    if not isinstance(tree, Concat):
        return tree
    lazy = tree.tail
    if tree.head is LAZY and isinstance(lazy, Repeat):
        turn = concat(ahead(rest, True), lazy.body)
        further = UNBOUNDED if lazy.high == UNBOUNDED else lazy.high - lazy.low
        return concat(repeat(lazy.body, lazy.low, lazy.low), repeat(turn, 0, further))
    links: list[Concat] = []
    last: Expression = tree
    while isinstance(last, Concat) and (not links or last.head is not LAZY):
        links.append(last)
        last = last.tail
    result = stop_early(last, rest)
    rest = concat(last, rest)
    for link in reversed(links):
        result = concat(stop_early(link.head, rest), result)
        rest = concat(link.head, rest)
    return result
