"""Grammars on the same scans. The continuation is an Earley set whose origins are sets, not offsets.

So equal contexts are one interned set, with its transitions, however long the text grows.
"""

from __future__ import annotations

from typing import Final, final

from handrail.engine.analysis import live_chars
from handrail.engine.cache import Memoising, hold, new_id
from handrail.engine.charset import NO_CHARS, CharSet
from handrail.engine.expression import UNBOUNDED, Expression
from handrail.engine.filters import Filter
from handrail.engine.lexeme import Lexeme
from handrail.engine.operators import ANYTHING, both, chars, concat, sized
from handrail.engine.productions import COMPLETE, END_OF_TEXT, Productions
from handrail.engine.text import text_lexeme
from handrail.engine.threads import Continuation, Expansion, Part, Thread, too_much_work
from handrail.limits import STEP_WORK

_DOT_BITS: Final = 28


@final
class Item:
    def __init__(self, dot: int, origin: EarleySet) -> None:
        self.dot = dot
        self.origin = origin


Items = dict[int, Item]
"""Keyed by origin and dot."""


@final
class GrammarPart(Part):
    def __init__(self, grammar: Productions, ban: Filter | None) -> None:
        super().__init__()
        self.grammar = grammar
        self.ban = ban
        self._charts: dict[Continuation, Chart] = {}
        self._lexemes: dict[tuple[int, int], Lexeme | None] = {}
        self._rest_sizes: list[int] = []

    def begin(self, then: Continuation, tag: int, out: Expansion) -> None:
        chart = self._charts.get(then)
        if chart is None:
            chart = self._charts[then] = Chart(self, then)
        chart.first_set().offer(NO_CHARS, tag, out)

    def lexeme(self, language: Expression, not_first: CharSet, tag: int) -> Lexeme | None:
        key = (language.id, not_first.id)
        if self.ban is None and key in self._lexemes:
            return self._lexemes[key]
        if not live_chars(language).intersect(not_first).is_empty:
            language = both([language, concat(chars(not_first.complement()), ANYTHING)])
        language = sized(language, 1, UNBOUNDED)  # the parser itself steps over an empty terminal
        if self.ban is not None:
            return text_lexeme(self.ban.apply(language, tag, True))
        found = self._lexemes[key] = text_lexeme(language)
        return found

    def rest_sizes(self) -> list[int]:
        """For each dot, the bytes of a short text for the rest of its production."""
        if not self._rest_sizes:
            grammar = self.grammar
            endings = {symbol: text_lexeme(language) for symbol, language in grammar.terminals.items()}
            sizes = grammar.sizes(
                {symbol: len(text.endings()[0][0]) for symbol, text in endings.items() if text}
            )
            sizes[END_OF_TEXT] = 0
            rests = [0] * len(grammar.symbol_at)
            for dot in range(len(rests) - 2, -1, -1):
                symbol = grammar.symbol_at[dot]
                rests[dot] = 0 if symbol == COMPLETE else sizes[symbol] + rests[dot + 1]
            self._rest_sizes = rests
        return self._rest_sizes

    def is_live(self) -> bool:
        return self.grammar.lengths[self.grammar.start] < UNBOUNDED

    def is_exact(self) -> bool:
        return self.ban is None

    def size(self) -> int:
        return self.rest_sizes()[0]

    def bound(self) -> int:
        return self.size() if self.ban is None else UNBOUNDED >> 10


@final
class Chart(Memoising):
    """The sets of one grammar before one continuation."""

    def __init__(self, part: GrammarPart, then: Continuation) -> None:
        self.part = part
        self.grammar = part.grammar
        self.then = then
        self._sets: dict[tuple[int, ...], EarleySet] = {}
        self._merged: dict[tuple[int, ...], EarleySet] = {}
        self._before_start = EarleySet(self, {})

    def forget(self) -> None:
        self._sets = {}
        self._merged = {}

    def first_set(self) -> EarleySet:
        items: Items = {}
        for dot in (0, 1) if self.grammar.lengths[self.grammar.start] == 0 else (0, 0):
            items[self._before_start.id << _DOT_BITS | dot] = Item(dot, self._before_start)
        return self.intern(items)

    def intern(self, items: Items) -> EarleySet:
        key = tuple(sorted(items))
        found = self._sets.get(key)
        if found is None:
            if not self._sets:
                hold(self, 0)
            found = self._sets[key] = EarleySet(self, items)
        return found

    def merge(self, sets: list[EarleySet]) -> EarleySet:
        key = tuple(sorted({member.id for member in sets}))
        found = sets[0] if len(key) == 1 else self._merged.get(key)
        if found is None:
            items: Items = {}
            for member in sets:
                items.update(member.items)
            found = self._merged[key] = self.intern(items)
        return found


@final
class EarleySet(Memoising):
    """Holds the items that began earlier. Those predicted here are shared, and completed ones are dropped."""

    def __init__(self, chart: Chart, items: Items) -> None:
        self.id = new_id()
        self.chart = chart
        self.items = items
        self.waiting: dict[int, list[Item]] = {}
        for item in items.values():
            self.waiting.setdefault(chart.grammar.symbol_at[item.dot], []).append(item)
        self.predicted = chart.grammar.predict(list(self.waiting))
        self._after: dict[int, Items] = {}
        self._continuations: dict[int, Continuation] = {}
        self._threads: dict[int, list[Thread]] = {}
        self._sizes: dict[int, int] | None = None

    def forget(self) -> None:
        for continuation in self._continuations.values():
            if isinstance(continuation, _Scanned):
                continuation.target = None
        self._continuations = {}
        self._threads = {}

    def after(self, symbol: int) -> Items:
        """The items that follow once `symbol`, begun here, is read. Remembering this for each set makes
        right recursion cost constant time, as Leo's items do."""
        pending = [(self, symbol)]
        while pending:
            earlier, wanted = pending[-1]
            missing = [] if wanted in earlier._after else earlier._complete(wanted)
            if missing:
                pending += missing
            else:
                pending.pop()
        return self._after[symbol]

    def _complete(self, first: int) -> list[tuple[EarleySet, int]]:
        """Work out `_after[first]`, or say what earlier sets must work out before it."""
        found: Items = {}
        missing: list[tuple[EarleySet, int]] = []
        symbols, seen = [first], {first}
        for symbol in symbols:
            for item in self.waiting.get(symbol) or []:
                head = item.origin._move(item.dot, found)
                if head != COMPLETE:
                    if head in item.origin._after:
                        found.update(item.origin._after[head])
                    else:
                        missing.append((item.origin, head))
            for dot in self.predicted.get(symbol) or []:
                head = self._move(dot, found)
                if head != COMPLETE and head not in seen:
                    seen.add(head)
                    symbols.append(head)
        if len(found) > STEP_WORK:
            raise too_much_work()
        if not missing:
            hold(self, 300 + 100 * len(found))
            self._after[first] = found
        return missing

    def _move(self, dot: int, found: Items) -> int:
        """Step an item that began here over its symbol, and any empty ones. Gives its head if complete."""
        grammar = self.chart.grammar
        while True:
            dot += 1
            symbol = grammar.symbol_at[dot]
            if symbol == COMPLETE:
                return grammar.head_at[dot]
            found[self.id << _DOT_BITS | dot] = Item(dot, self)
            if grammar.lengths[symbol]:
                return COMPLETE

    def offer(self, not_first: CharSet, tag: int, out: Expansion) -> None:
        if END_OF_TEXT in self.waiting:
            out.resume(self.chart.then, tag)
        key = not_first.id + (tag << 40)
        threads = self._threads.get(key)
        if threads is None:
            threads = self._terminal_threads(not_first, tag)
            for number, skippable in enumerate(self.chart.grammar.skippable):
                lexeme = self.chart.part.lexeme(skippable.language, not_first, tag)
                if lexeme is not None and self._goes_on_after(number):
                    threads.append(Thread(lexeme, self._continuation(-1 - number)))
            hold(self, 600 + 200 * len(threads))
            self._threads[key] = threads
        out.threads.extend(threads)

    def _terminal_threads(self, not_first: CharSet, tag: int) -> list[Thread]:
        terminals, part = self.chart.grammar.terminals, self.chart.part
        threads: list[Thread] = []
        for symbol in list(self.predicted) + [
            symbol for symbol in self.waiting if symbol not in self.predicted
        ]:
            language = terminals.get(symbol)
            lexeme = None if language is None else part.lexeme(language, not_first, tag)
            if lexeme is not None:
                threads.append(Thread(lexeme, self._continuation(symbol)))
        return threads

    def _goes_on_after(self, number: int) -> bool:
        """Whether the text can be finished after this skipped text, which rules out some next characters."""
        if END_OF_TEXT in self.waiting:
            return True
        skippable, part = self.chart.grammar.skippable, self.chart.part
        terminals = self.chart.grammar.terminals
        reached = [number]
        for current in reached:
            not_first = skippable[current].extenders
            for table in (self.waiting, self.predicted):
                if any(
                    symbol in terminals and part.lexeme(terminals[symbol], not_first, 0) for symbol in table
                ):
                    return True
            for other, text in enumerate(skippable):
                if other not in reached and part.lexeme(text.language, not_first, 0) is not None:
                    reached.append(other)
        return False

    def _continuation(self, symbol: int) -> Continuation:
        found = self._continuations.get(symbol)
        if found is None:
            found = _Scanned(self, symbol) if symbol >= 0 else _Skipped(self, -1 - symbol)
            self._continuations[symbol] = found
        return found

    def size_after(self, symbol: int) -> int:
        """The bytes of a short way to the end, once `symbol`, begun here, is read."""
        pending = [self] if self._sizes is None else []
        while pending:
            missing = [item.origin for item in pending[-1].items.values() if item.origin._sizes is None]
            if missing:
                pending += list(dict.fromkeys(missing))
            else:
                pending.pop()._measure()
        return (self._sizes or {}).get(symbol, UNBOUNDED)

    def _measure(self) -> None:
        if self._sizes is not None:
            return
        grammar, rests = self.chart.grammar, self.chart.part.rest_sizes()
        sizes = {COMPLETE: 0}
        for item in self.items.values():
            symbol = grammar.symbol_at[item.dot]
            size = rests[item.dot + 1] + (item.origin._sizes or {})[grammar.head_at[item.dot]]
            sizes[symbol] = min(size, sizes.get(symbol, UNBOUNDED))
        is_changed = True
        while is_changed:  # predictions are listed from the top down, so this settles in a pass or two
            is_changed = False
            for symbol, dots in self.predicted.items():
                for dot in dots:
                    size = rests[dot + 1] + sizes.get(grammar.head_at[dot], UNBOUNDED)
                    if size < sizes.get(symbol, UNBOUNDED):
                        sizes[symbol] = size
                        is_changed = True
        self._sizes = sizes


@final
class _Scanned(Continuation):
    def __init__(self, source: EarleySet, terminal: int) -> None:
        super().__init__(source.chart.then)
        self.source = source
        self.terminal = terminal
        self.target: EarleySet | None = None

    def next_set(self) -> EarleySet:
        target = self.target
        if target is None:
            target = self.target = self.source.chart.intern(self.source.after(self.terminal))
        return target

    def resume(self, tag: int, out: Expansion) -> None:
        if out.is_ambiguous:
            out.gather(self.source.chart, tag, self)
        else:
            self.next_set().offer(NO_CHARS, tag, out)

    def resume_together(self, group: list[Continuation], tag: int, out: Expansion) -> None:
        sets = [member.next_set() for member in group if isinstance(member, _Scanned)]
        self.source.chart.merge(sets).offer(NO_CHARS, tag, out)

    def own_size(self, tag: int) -> int:
        return self.source.size_after(self.terminal)

    def own_bound(self) -> int:
        return _with_margin(self.own_size(0), self.source.chart.part)


@final
class _Skipped(Continuation):
    def __init__(self, source: EarleySet, number: int) -> None:
        super().__init__(source.chart.then)
        self.source = source
        self.not_first = source.chart.grammar.skippable[number].extenders

    def resume(self, tag: int, out: Expansion) -> None:
        self.source.offer(self.not_first, tag, out)

    def own_size(self, tag: int) -> int:
        source, rests = self.source, self.source.chart.part.rest_sizes()
        heads = source.chart.grammar.head_at
        size = min(
            [rests[item.dot] + item.origin.size_after(heads[item.dot]) for item in source.items.values()]
        )
        return size + (1 if size and self.not_first.has(ord("a")) else 0)  # a comment needs its line ended

    def own_bound(self) -> int:
        return _with_margin(self.own_size(0) + 64, self.source.chart.part)


def _with_margin(size: int, part: GrammarPart) -> int:
    return size if part.ban is None else UNBOUNDED >> 10  # a ban may force a longer text
