"""Grammars on the same scans. The continuation is an Earley set whose origins are sets, not offsets.

So equal contexts are one interned set, with its transitions, however long the text grows.
"""

from __future__ import annotations

from typing import Final, final

from mypy_extensions import mypyc_attr

from handrail.engine.analysis import live_chars
from handrail.engine.assertions import ahead, enclose
from handrail.engine.cache import Memoising, charge, hold, new_id, paired
from handrail.engine.charset import NO_CHARS, CharSet
from handrail.engine.expression import UNBOUNDED, Expression
from handrail.engine.filters import Filter
from handrail.engine.groups import groups_touching
from handrail.engine.lexeme import Lexeme
from handrail.engine.operators import ANYTHING, both, chars, concat, either, repeat, sized
from handrail.engine.outlook import ANY_OUTLOOK, Outlook
from handrail.engine.productions import COMPLETE, END_OF_TEXT, Prediction, Productions
from handrail.engine.text import text_lexeme
from handrail.engine.threads import DONE, Continuation, Expansion, Part, Thread, too_much_work
from handrail.limits import STEP_WORK

_WIDE_ALPHABET: Final = 128
_MEMO_ENTRIES: Final = 10_000


@final
@mypyc_attr(acyclic=True)
class Item:
    """A dot in a production. Once that is complete, `head` has been read from `origin`.

    That is the production's own head and start, unless completing them could only complete one other
    item: then it is that item's. So tail calls, right recursion among them, add no depth (Leo, 1991).
    """

    def __init__(self, dot: int, origin: EarleySet, head: int) -> None:
        self.dot = dot
        self.origin = origin
        self.head = head


Items = dict[int, Item]
"""Keyed by all three fields."""


@final
@mypyc_attr(acyclic=True)
class Opening:
    """A terminal's lexeme; a negative `symbol` numbers skippable text."""

    def __init__(self, symbol: int, lexeme: Lexeme) -> None:
        self.symbol = symbol
        self.lexeme = lexeme
        self.groups = lexeme.first_groups()


@final
class GrammarPart(Part):
    def __init__(self, grammar: Productions, ban: Filter | None) -> None:
        super().__init__()
        self.grammar = grammar
        self.ban = ban
        self._charts: dict[Continuation, Chart] = {}
        self._lexemes: dict[int, Lexeme | None] = {}
        self._rest_sizes: list[int] = []
        self._openings: dict[int, list[Opening]] = {}
        usual = openers = 0
        for language in list(grammar.terminals.values()) + [text.language for text in grammar.skippable]:
            if language.alphabet.size > _WIDE_ALPHABET:
                openers |= groups_touching(live_chars(language))
            else:
                usual |= groups_touching(language.alphabet)
        usual |= openers
        self.skipped_outlook = Outlook(usual, usual, openers)
        self.scanned_outlook = Outlook(usual, usual, openers, self._filler())

    def _filler(self) -> Lexeme | None:
        """Any run of skippable text, if there are comments in it and all of it is always on offer."""
        skippable = self.grammar.skippable
        if self.ban is not None or all(text.language.alphabet.size <= _WIDE_ALPHABET for text in skippable):
            return None
        firsts = live_chars(either(list(self.grammar.terminals.values())))
        for number in range(len(skippable)):
            if not any(firsts.intersect(not_first).is_empty for not_first in self._restrictions(number)):
                return None
        greedy = [
            concat(text.language, ahead(concat(chars(text.extenders), ANYTHING), True)) for text in skippable
        ]
        return text_lexeme(enclose(repeat(either(greedy))))

    def begin(self, then: Continuation, tag: int, out: Expansion) -> None:
        chart = self._charts.get(then)
        if chart is None:
            chart = self._charts[then] = Chart(self, then)
        chart.first_set().offer(NO_CHARS, tag, out)

    def lexeme(self, language: Expression, not_first: CharSet, tag: int) -> Lexeme | None:
        key = paired(language.id, not_first.id)
        if self.ban is None and key in self._lexemes:
            return self._lexemes[key]
        if not live_chars(language).intersect(not_first).is_empty:
            language = both([language, concat(chars(not_first.complement()), ANYTHING)])
        language = sized(language, 1, UNBOUNDED)  # the parser itself steps over an empty terminal
        if self.ban is not None:
            return text_lexeme(self.ban.apply(language, tag, True))
        found = self._lexemes[key] = text_lexeme(language)
        return found

    def openings(self, prediction: Prediction, not_first: CharSet, tag: int) -> list[Opening]:
        """The lexemes that can come next where these symbols are expected."""
        key = paired(paired(prediction.id, not_first.id), tag)
        found = self._openings.get(key)
        if found is None:
            terminals = self.grammar.terminals
            wanted = [(symbol, terminals[symbol]) for symbol in prediction.terminals]
            for number, skippable in enumerate(self.grammar.skippable):
                if self._goes_on_after(prediction, number):
                    wanted.append((-1 - number, skippable.language))
            lexemes = [(symbol, self.lexeme(language, not_first, tag)) for symbol, language in wanted]
            if len(self._openings) > _MEMO_ENTRIES:
                self._openings = {}
            found = self._openings[key] = [
                Opening(symbol, lexeme) for symbol, lexeme in lexemes if lexeme is not None
            ]
        return found

    def _restrictions(self, number: int) -> list[CharSet]:
        """What a terminal cannot begin with after this skipped text, or after any that can follow it."""
        skippable = self.grammar.skippable
        reached = [number]
        for current in reached:
            for other, text in enumerate(skippable):
                if other not in reached and self.lexeme(text.language, skippable[current].extenders, 0):
                    reached.append(other)
        return [skippable[current].extenders for current in reached]

    def _goes_on_after(self, prediction: Prediction, number: int) -> bool:
        return prediction.can_end or any(
            self.lexeme(self.grammar.terminals[symbol], not_first, 0)
            for not_first in self._restrictions(number)
            for symbol in prediction.terminals
        )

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
        for earley_set in list(self._sets.values()):
            earley_set.forget()
        self._sets = {}
        self._merged = {}

    def first_set(self) -> EarleySet:
        dots = [0, 1] if self.grammar.lengths[self.grammar.start] == 0 else [0]
        return self.intern(
            {
                self.grammar.item_key(dot, self._before_start.id, COMPLETE): Item(
                    dot, self._before_start, COMPLETE
                )
                for dot in dots
            }
        )

    def intern(self, items: Items) -> EarleySet:
        key = tuple(sorted(items))
        found = self._sets.get(key)
        if found is None:
            charge(3000 + 150 * len(items))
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
@mypyc_attr(acyclic=True)
class EarleySet(Memoising):
    """Holds the items that began earlier. Those predicted here are shared, and completed ones are dropped."""

    def __init__(self, chart: Chart, items: Items) -> None:
        self.id = new_id()
        self.chart = chart
        self.items = items
        symbol_at = chart.grammar.symbol_at
        self.prediction = chart.grammar.predict([symbol_at[item.dot] for item in items.values()])
        self._after: dict[int, Items] | None = None
        self._continuations: dict[int, Continuation] = {}
        self._sizes: dict[int, int] | None = None
        self._is_evicted = False

    def forget(self) -> None:
        self._after = None
        self._continuations = {}
        self._is_evicted = True

    def _remember(self) -> None:
        """A set still in use after its chart let go of it must have its cycles cut again."""
        if self._is_evicted:
            hold(self, 1500)
            self._is_evicted = False

    def _known_after(self, symbol: int) -> Items | None:
        return None if self._after is None else self._after.get(symbol)

    def after(self, symbol: int) -> Items:
        """The items that follow once `symbol`, begun here, is read."""
        pending = [(self, symbol)]
        while True:
            earlier, wanted = pending[-1]
            found = earlier._known_after(wanted)
            if found is None:
                found = earlier._complete(wanted, pending)
            if found is not None:
                pending.pop()
                if not pending:
                    return found

    def _complete(self, first: int, pending: list[tuple[EarleySet, int]]) -> Items | None:
        """Work out `after(first)`, or add to `pending` what earlier sets must work out before it."""
        grammar = self.chart.grammar
        found: Items = {}
        count = len(pending)
        spread = self.prediction.spread(first, grammar)
        for item in self.items.values():
            if grammar.symbol_at[item.dot] in spread.symbols and _move(
                item.dot, item.origin, item.head, found
            ):
                known = item.origin._known_after(item.head)
                if known is None:
                    pending.append((item.origin, item.head))
                else:
                    found.update(known)
        if len(pending) > count:
            return None
        for dot in spread.dots:
            origin, head = self._caller(grammar.head_at[dot])
            found[grammar.item_key(dot, origin.id, head)] = Item(dot, origin, head)
        if len(found) > STEP_WORK:
            raise too_much_work()
        if first not in grammar.terminals:
            self._remember()
            if self._after is None:
                self._after = {}
            self._after[first] = found
        return found

    def _caller(self, head: int) -> tuple[EarleySet, int]:
        grammar = self.chart.grammar
        head = self.prediction.outermost(head, grammar)
        if head in self.prediction.waiting:
            return self, head
        only: Item | None = None
        for item in self.items.values():
            if grammar.symbol_at[item.dot] == head:
                if only is not None or grammar.symbol_at[item.dot + 1] != COMPLETE:
                    return self, head
                only = item
        return (self, head) if only is None else (only.origin, only.head)

    def offer(self, not_first: CharSet, tag: int, out: Expansion) -> None:
        if self.prediction.can_end:
            out.resume(self.chart.then, tag)
        for opening in self.chart.part.openings(self.prediction, not_first, tag):
            if opening.groups & out.wanted:
                out.threads.append(Thread(opening.lexeme, self.continuation(opening.symbol)))

    def continuation(self, symbol: int) -> Continuation:
        """What follows a terminal or skippable text. `END_OF_TEXT` stands for just entering this set."""
        found = self._continuations.get(symbol)
        if found is None:
            self._remember()
            skipped = NO_CHARS if symbol >= 0 else self.chart.grammar.skippable[-1 - symbol].extenders
            found = self._continuations[symbol] = (
                _Scanned(self, symbol) if symbol > 0 else _Skipped(self, skipped)
            )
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
            size = rests[item.dot + 1] + (item.origin._sizes or {})[item.head]
            sizes[symbol] = min(size, sizes.get(symbol, UNBOUNDED))
        is_changed = True
        while is_changed:  # predictions are listed from the top down, so this settles in a pass or two
            is_changed = False
            for symbol, dots in self.prediction.waiting.items():
                for dot in dots:
                    size = rests[dot + 1] + sizes.get(grammar.head_at[dot], UNBOUNDED)
                    if size < sizes.get(symbol, UNBOUNDED):
                        sizes[symbol] = size
                        is_changed = True
        self._sizes = sizes


def _move(dot: int, origin: EarleySet, head: int, found: Items) -> bool:
    """Step an item over its symbol, and over any empty ones after it. True if that completes it."""
    grammar = origin.chart.grammar
    while True:
        dot += 1
        symbol = grammar.symbol_at[dot]
        if symbol == COMPLETE:
            return True
        found[grammar.item_key(dot, origin.id, head)] = Item(dot, origin, head)
        if grammar.lengths[symbol]:
            return False


@mypyc_attr(acyclic=True)
class _InSet(Continuation):
    def __init__(self, source: EarleySet, outlook: Outlook) -> None:
        super().__init__(source.chart.then)
        self._outlook = outlook if source.chart.then is DONE else ANY_OUTLOOK
        self.has_many_threads = True
        self.source = source

    def outlook(self) -> Outlook:
        return self._outlook


@final
@mypyc_attr(acyclic=True)
class _Scanned(_InSet):
    def __init__(self, source: EarleySet, terminal: int) -> None:
        super().__init__(source, source.chart.part.scanned_outlook)
        self.terminal = terminal
        self.target: EarleySet | None = None

    def next_set(self) -> EarleySet:
        target = self.target
        if target is None:
            target = self.target = self.source.chart.intern(self.source.after(self.terminal))
        return target

    def canonical(self) -> Continuation:
        return self.next_set().continuation(END_OF_TEXT)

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
@mypyc_attr(acyclic=True)
class _Skipped(_InSet):
    def __init__(self, source: EarleySet, not_first: CharSet) -> None:
        super().__init__(source, source.chart.part.skipped_outlook)
        self.not_first = not_first

    def resume(self, tag: int, out: Expansion) -> None:
        self.source.offer(self.not_first, tag, out)

    def own_size(self, tag: int) -> int:
        source, rests = self.source, self.source.chart.part.rest_sizes()
        size = min([rests[item.dot] + item.origin.size_after(item.head) for item in source.items.values()])
        return size + (1 if size and self.not_first.has(ord("a")) else 0)  # a comment needs its line ended

    def own_bound(self) -> int:
        return _with_margin(self.own_size(0) + 64, self.source.chart.part)


def _with_margin(size: int, part: GrammarPart) -> int:
    return size if part.ban is None else UNBOUNDED >> 10  # a ban may force a longer text
