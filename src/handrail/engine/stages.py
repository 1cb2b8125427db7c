"""A grammar cut into stages that know nothing of what encloses them.

A run of operators in one token is then parsed once for the grammar, not once for each place it could stand.
"""

from __future__ import annotations

from typing import final

from mypy_extensions import i64

from handrail.engine.cache import charge
from handrail.engine.charset import NO_CHARS, CharSet
from handrail.engine.expression import UNBOUNDED
from handrail.engine.lexicon import Lexicon, Opening
from handrail.engine.outlook import Outlook
from handrail.engine.productions import COMPLETE, END_OF_TEXT
from handrail.engine.summaries import Explorer, Stage
from handrail.engine.trie import Exit
from handrail.engine.work import spend


@final
class Stages:
    """Makes each stage on first need. Sizes are all 0 unless it `measures`."""

    def __init__(self, lexicon: Lexicon, outlooks: list[Outlook], measures: bool) -> None:
        self.lexicon = lexicon
        self.grammar = lexicon.grammar
        self.outlooks = outlooks
        self.measures = measures
        self.rests = lexicon.rest_sizes() if measures else [0] * len(self.grammar.symbol_at)
        self.skip_margin = lexicon.skip_margin() if measures else 0
        self._wholes: dict[int, _Whole] = {}
        self._insides: dict[int, Gap] = {}
        self._rests: dict[int, Gap] = {}
        self._tails: dict[int, _Tail] = {}
        self._sizes: dict[int, dict[int, int]] = {}

    def whole(self, symbol: int, not_first: CharSet) -> Stage:
        """A text of this symbol that is not empty."""
        key = not_first.id * self.grammar.symbol_count + symbol
        found = self._wholes.get(key)
        if found is None:
            found = self._wholes[key] = _Whole(self, symbol, not_first)
        return found

    def inside(self, goal: int, read: int) -> Gap:
        """The rest of `goal`, which began with the symbol `read`."""
        key = goal * self.grammar.symbol_count + read
        found = self._insides.get(key)
        if found is None:
            spread = self.grammar.prediction_of(goal).spread(read, self.grammar)
            found = self._insides[key] = Gap(self, spread.dots, goal, goal in spread.symbols, None)
        return found

    def rest(self, dot: int) -> Gap:
        """The rest of a production."""
        found = self._rests.get(dot)
        if found is None:
            dots: dict[int, None] = {}
            is_complete = self.grammar.enter(dot, dots)
            found = self._rests[dot] = Gap(self, list(dots), COMPLETE, is_complete, None)
        return found

    def tail(self, dot: int, read: int) -> Stage:
        """The rest of a production whose symbol at `dot` began with the symbol `read`."""
        key = dot * self.grammar.symbol_count + read
        found = self._tails.get(key)
        if found is None:
            if read in self.grammar.terminals and self.grammar.symbol_at[dot] == read:
                return self.rest(dot + 1)
            inside = self.inside(self.grammar.symbol_at[dot], read)
            found = self._tails[key] = _Tail(inside, self.rest(dot + 1), self.rests[dot + 1])
        return found

    def size_inside(self, goal: int, read: int) -> int:
        if not self.measures or goal == COMPLETE:
            return 0
        if goal not in self._sizes:
            self._sizes[goal] = self.grammar.prediction_of(goal).finish({goal: 0}, self.rests, self.grammar)
        return self._sizes[goal].get(read, UNBOUNDED)


class _Opener(Stage):
    """A stage that can begin with these terminals or skippable texts."""

    def __init__(
        self, stages: Stages, symbols: list[int], not_first: CharSet, groups: i64, can_end_at_once: bool
    ) -> None:
        super().__init__(groups | stages.lexicon.first_groups(symbols), can_end_at_once)
        self.stages = stages
        self.not_first = not_first
        self._symbols = symbols
        self._untagged: list[Opening] | None = None

    def openings(self, tag: int) -> list[Opening]:
        found = None if tag else self._untagged
        if found is None:
            found = self.stages.lexicon.open(self._symbols, self.not_first, tag)
            if tag == 0:
                self._untagged = found
        return found


@final
class _Whole(_Opener):
    def __init__(self, stages: Stages, symbol: int, not_first: CharSet) -> None:
        is_terminal = symbol in stages.grammar.terminals
        terminals = [symbol] if is_terminal else stages.grammar.prediction_of(symbol).terminals
        super().__init__(stages, terminals, not_first, 0, False)
        self.symbol = symbol
        self.is_kept = not is_terminal  # the scanner keeps a terminal's scan

    def explore(self, at: Exit, rest: int, explorer: Explorer) -> list[Exit]:
        stages = self.stages
        exits: list[Exit] = []
        for opening in self.openings(at.tag):
            if opening.groups & at.frontier.groups:
                size = rest + stages.size_inside(self.symbol, opening.symbol)
                for way in explorer.scan(opening.lexeme, at, stages.outlooks[0], size):
                    if self.is_kept:
                        exits.extend(explorer.through(stages.inside(self.symbol, opening.symbol), way, rest))
                    else:
                        exits.append(way)
        return exits


@final
class Gap(_Opener):
    """Between two terminals: text is skipped, or one of `dots` goes on to the end of its production.

    From there the rest of `goal` follows, unless that is `COMPLETE`. `skipped` is the text just skipped.
    """

    def __init__(
        self, stages: Stages, dots: list[int], goal: int, is_complete: bool, skipped: int | None
    ) -> None:
        symbols = [stages.grammar.symbol_at[dot] for dot in dots]
        not_first = NO_CHARS if skipped is None else stages.lexicon.not_first(skipped)
        wholes = [stages.whole(symbol, not_first) for symbol in symbols]
        groups: i64 = 0
        for whole in wholes:
            groups |= whole.groups
        skips = stages.lexicon.skips_before(symbols)
        super().__init__(stages, skips, not_first, groups, is_complete or END_OF_TEXT in symbols)
        charge(600 + 400 * len(dots))
        self._dots = dots
        self._goal = goal
        self._wholes = wholes
        self._sizes = [stages.size_inside(goal, stages.grammar.head_at[dot]) for dot in dots]
        self._size = min([stages.rests[dot] + self._sizes[at] for at, dot in enumerate(dots)]) if dots else 0
        self._after_skipping: dict[int, Gap] = {}

    def after_skipping(self, skipped: int) -> Gap:
        """It cannot end at once: what encloses it does its own skipping, if it can go on after that."""
        found = self._after_skipping.get(skipped)
        if found is None:
            found = self._after_skipping[skipped] = Gap(self.stages, self._dots, self._goal, False, skipped)
            found._after_skipping = self._after_skipping
        return found

    def explore(self, at: Exit, rest: int, explorer: Explorer) -> list[Exit]:
        stages, groups = self.stages, at.frontier.groups
        spend(10 * len(self._dots))
        exits: list[Exit] = []
        for opening in self.openings(at.tag):
            if opening.groups & groups:
                outlook = stages.outlooks[opening.symbol]
                for way in explorer.scan(opening.lexeme, at, outlook, rest + self._size + stages.skip_margin):
                    exits.extend(explorer.through(self.after_skipping(opening.symbol), way, rest))
        for index in range(len(self._wholes)):
            whole = self._wholes[index]
            if whole.groups & groups:
                dot, size = self._dots[index], rest + self._sizes[index]
                for way in explorer.through(whole, at, size + stages.rests[dot + 1]):
                    for end in explorer.through(stages.rest(dot + 1), way, size):
                        exits.extend(self._after_production(dot, at, end, rest, explorer))
        return exits

    def _after_production(
        self, dot: int, at: Exit, end: Exit, rest: int, explorer: Explorer
    ) -> tuple[Exit, ...]:
        if self._goal == COMPLETE:
            return (end,)
        inside = self.stages.inside(self._goal, self.stages.grammar.head_at[dot])
        if inside is self and end.tag == at.tag and end.frontier.is_within(at.frontier):
            return ()  # a loop that comes round to part of where it began finds nothing new
        return explorer.through(inside, end, rest)


@final
class _Tail(Stage):
    def __init__(self, first: Stage, second: Stage, second_size: int) -> None:
        groups = first.groups | (second.groups if first.can_end_at_once else 0)
        super().__init__(groups, first.can_end_at_once and second.can_end_at_once)
        self._first = first
        self._second = second
        self._second_size = second_size

    def explore(self, at: Exit, rest: int, explorer: Explorer) -> list[Exit]:
        exits: list[Exit] = []
        for way in explorer.through(self._first, at, rest + self._second_size):
            exits.extend(explorer.through(self._second, way, rest))
        return exits
