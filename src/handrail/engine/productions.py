"""A context-free grammar as flat tables, with what Earley's algorithm needs worked out once."""

from __future__ import annotations

from heapq import heappop, heappush
from typing import Final, final

from mypy_extensions import mypyc_attr

from handrail.engine.cache import charge, new_id
from handrail.engine.charset import CharSet
from handrail.engine.expression import UNBOUNDED, Expression

COMPLETE: Final = -1
END_OF_TEXT: Final = 0
"""A terminal that stands after the start symbol, and that no text matches."""

Production = tuple[int, list[int]]


def smallest_sizes(sizes: list[int], productions: list[Production]) -> None:
    """Lower each nonterminal's entry to its shortest text's size (Knuth's form of Dijkstra's method)."""
    unsettled = [len(symbols) for _, symbols in productions]
    uses: list[list[int]] = [[] for _ in sizes]
    queue = [(0, head) for head, symbols in productions if not symbols]
    for number, (_, symbols) in enumerate(productions):
        for symbol in symbols:
            uses[symbol].append(number)
    for symbol, size in enumerate(sizes):
        if size < UNBOUNDED:
            heappush(queue, (size, symbol))
            sizes[symbol] = UNBOUNDED
    queue.sort()
    while queue:
        size, symbol = heappop(queue)
        if sizes[symbol] == UNBOUNDED:
            sizes[symbol] = size
            for number in uses[symbol]:
                unsettled[number] -= 1
                if unsettled[number] == 0:
                    head, symbols = productions[number]
                    heappush(queue, (min(sum([sizes[member] for member in symbols]), UNBOUNDED - 1), head))


@final
class Skippable:
    """Text that may stand between terminals. It is read greedily: none of `extenders` can follow it."""

    def __init__(self, language: Expression, extenders: CharSet) -> None:
        self.language = language
        self.extenders = extenders


@final
class Productions:
    """`terminals` maps symbols to languages; other symbols below `symbol_count` are nonterminals.

    A *dot* numbers a place in a production. Productions that can derive no text are left out.
    """

    def __init__(
        self,
        symbol_count: int,
        terminals: dict[int, Expression],
        productions: list[Production],
        start: int,
        skippable: list[Skippable],
    ) -> None:
        self.terminals = terminals
        self.skippable = skippable
        self.start = start
        self.symbol_count = symbol_count
        self._productions = productions
        self.lengths = self.sizes(
            {symbol: text.shortest() for symbol, text in terminals.items() if text.is_live()}
        )
        self.symbol_at = [start, END_OF_TEXT, COMPLETE]
        self.head_at = [COMPLETE, COMPLETE, COMPLETE]
        self.first_dots: list[list[int]] = [[] for _ in range(symbol_count)]
        for head, symbols in productions:
            if all(self.lengths[symbol] < UNBOUNDED for symbol in symbols):
                self.first_dots[head].append(len(self.symbol_at))
                self.symbol_at += symbols + [COMPLETE]
                self.head_at += [head] * (len(symbols) + 1)
        # For each dot, the first that is not reached over empty symbols, and whether the rest can be empty.
        self.stop_at = list(range(len(self.symbol_at)))
        self.can_end_at = [symbol == COMPLETE for symbol in self.symbol_at]
        for dot in range(len(self.symbol_at) - 2, -1, -1):
            if not self.can_end_at[dot]:
                is_empty = self.lengths[self.symbol_at[dot]] == 0
                self.stop_at[dot] = self.stop_at[dot + 1] if is_empty else dot + 1
                self.can_end_at[dot] = is_empty and self.can_end_at[dot + 1]
        self._predictions: dict[object, Prediction] = {}

    def forget(self) -> None:
        self._predictions = {}

    def sizes(self, terminal_sizes: dict[int, int]) -> list[int]:
        sizes = [terminal_sizes.get(symbol, UNBOUNDED) for symbol in range(self.symbol_count)]
        smallest_sizes(sizes, self._productions)
        return sizes

    def item_key(self, dot: int, origin_id: int, head: int) -> int:
        return (origin_id * (self.symbol_count + 1) + head + 1) * len(self.symbol_at) + dot

    def enter(self, dot: int, dots: dict[int, None]) -> bool:
        """Add `dot` and those that only empty symbols part from it. True if the rest can be empty."""
        for entered in range(dot, self.stop_at[dot]):
            if entered in dots:  # and so are those after it
                break
            dots[entered] = None
        return self.can_end_at[dot]

    def prediction_of(self, symbol: int) -> Prediction:
        return self._predictions.get(symbol) or self.predict({symbol})

    def predict(self, expected: set[int]) -> Prediction:
        key = min(expected) if len(expected) == 1 else tuple(sorted(expected))
        found = self._predictions.get(key)
        if found is None:
            found = self._predictions[key] = Prediction(self, expected)
        return found


@final
@mypyc_attr(acyclic=True)
class Spread:
    """What reading one symbol does among predicted items: the `symbols` that it completes, itself
    included, and the `dots` that it moves others to."""

    def __init__(self, symbols: set[int], dots: list[int]) -> None:
        self.symbols = symbols
        self.dots = dots


@final
@mypyc_attr(acyclic=True)
class Prediction:
    """The items that begin wherever these symbols are expected, as the dots `waiting` before each symbol."""

    def __init__(self, grammar: Productions, expected: set[int]) -> None:
        self.id = new_id()
        self.expected = expected
        self.can_end = END_OF_TEXT in expected
        self.waiting: dict[int, list[int]] = {}
        self._spreads: dict[int, Spread] = {}
        self._goals: dict[int, set[int]] = {}
        pending, seen = list(expected), set(expected)
        for head in pending:
            if not grammar.first_dots[head]:
                continue
            dots: dict[int, None] = {}
            for first in grammar.first_dots[head]:
                grammar.enter(first, dots)
            for dot in dots:
                symbol = grammar.symbol_at[dot]
                self.waiting.setdefault(symbol, []).append(dot)
                if symbol not in seen:
                    seen.add(symbol)
                    pending.append(symbol)
        charge(600 + 400 * len(pending) + 40 * sum([len(waiting) for waiting in self.waiting.values()]))
        self.terminals = [symbol for symbol in pending if symbol in grammar.terminals]

    def spread(self, first: int, grammar: Productions) -> Spread:
        found = self._spreads.get(first)
        if found is None:
            symbols, seen = [first], {first}
            dots: dict[int, None] = {}
            for symbol in symbols:
                for dot in self.waiting.get(symbol) or []:
                    if grammar.enter(dot + 1, dots) and grammar.head_at[dot] not in seen:
                        seen.add(grammar.head_at[dot])
                        symbols.append(grammar.head_at[dot])
            charge(300 + 60 * (len(symbols) + len(dots)))
            found = self._spreads[first] = Spread(seen, list(dots))
        return found

    def goals(self, read: int, grammar: Productions) -> set[int]:
        """The expected symbols that can begin with this one."""
        found = self._goals.get(read)
        if found is None:
            found = self._goals[read] = {
                goal
                for goal in self.expected
                if goal == read or (grammar.first_dots[goal] and read in grammar.prediction_of(goal).waiting)
            }
        return found

    def finish(self, sizes: dict[int, int], rests: list[int], grammar: Productions) -> dict[int, int]:
        """Given the size of what follows each expected symbol, add that for each predicted one."""
        is_changed = True
        while is_changed:  # predictions are listed from the top down, so this settles in a pass or two
            is_changed = False
            for symbol, dots in self.waiting.items():
                for dot in dots:
                    size = rests[dot + 1] + sizes.get(grammar.head_at[dot], UNBOUNDED)
                    if size < sizes.get(symbol, UNBOUNDED):
                        sizes[symbol] = size
                        is_changed = True
        return sizes

    def outermost(self, head: int, grammar: Productions) -> int:
        """Climb from a rule for as long as completing it can only complete one predicted item."""
        while head not in self.expected:
            dots = self.waiting[head]
            if len(dots) > 1 or grammar.symbol_at[dots[0] + 1] != COMPLETE:
                break
            head = grammar.head_at[dots[0]]
        return head
