"""Grammars on the same scans. The continuation is an Earley set whose origins are sets, not offsets.

So equal contexts are one interned set, with its transitions, however long the text grows.
"""

from __future__ import annotations

from typing import Final, final

from mypy_extensions import mypyc_attr

from handrail.engine.cache import Memoising, charge, hold, new_id
from handrail.engine.charset import NO_CHARS, CharSet
from handrail.engine.expression import UNBOUNDED
from handrail.engine.filters import Filter
from handrail.engine.groups import ALL_GROUPS
from handrail.engine.joints import Joint, is_joint
from handrail.engine.lexicon import Lexicon
from handrail.engine.outlook import Outlook
from handrail.engine.productions import COMPLETE, Productions
from handrail.engine.stages import Stages
from handrail.engine.summaries import Explorer, Stage, Staged
from handrail.engine.threads import DONE, Continuation, Expansion, Part, Switch, Thread, too_much_work
from handrail.engine.trie import Exit
from handrail.engine.work import spend
from handrail.limits import STEP_WORK

_FEW_ITEMS: Final = 4
_MERGE_WORK: Final = 10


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
class GrammarPart(Part):
    def __init__(self, grammar: Productions, ban: Filter | None) -> None:
        super().__init__()
        self.grammar = grammar
        self.ban = ban
        self.lexicon = Lexicon(grammar, ban)
        self._charts: dict[Continuation, Chart] = {}
        self._stages: dict[int, Stages] = {}

    def begin(self, then: Continuation, tag: int, out: Expansion) -> None:
        chart = self._charts.get(then)
        if chart is None:
            chart = self._charts[then] = Chart(self, then)
        chart.first_set().offer(NO_CHARS, tag, out)

    def forget(self) -> None:
        self.lexicon.forget()
        self._stages = {}

    def stages(self, after_end: int, measures: bool) -> Stages:
        key = -after_end - 1 if measures else after_end
        found = self._stages.get(key)
        if found is None:
            found = self._stages[key] = Stages(self.lexicon, self.lexicon.outlooks(after_end), measures)
        return found

    def is_live(self) -> bool:
        return self.grammar.lengths[self.grammar.start] < UNBOUNDED

    def is_exact(self) -> bool:
        return self.ban is None

    def size(self) -> int:
        return self.lexicon.rest_sizes()[0]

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
        self._stages: list[Stages | None] = [None, None]

    def stages(self, measures: bool) -> Stages:
        found = self._stages[measures]
        if found is None:
            found = self._stages[measures] = self.part.stages(self.then.outlook().first, measures)
        return found

    def forget(self) -> None:
        for earley_set in list(self._sets.values()):
            earley_set.forget()
        self._sets = {}
        self._merged = {}
        self._stages = [None, None]
        self.part.forget()

    def first_set(self) -> EarleySet:
        dots = [0, 1] if self.grammar.lengths[self.grammar.start] == 0 else [0]
        before = self.intern({})
        return self.intern(
            {self.grammar.item_key(dot, before.id, COMPLETE): Item(dot, before, COMPLETE) for dot in dots}
        )

    def intern(self, items: Items) -> EarleySet:
        key = tuple(sorted(items))
        found = self._sets.get(key)
        if found is None:
            charge(3000 + 150 * len(items))
            found = EarleySet(self, items)  # this may evict, so it comes before `hold`
            if not self._sets:
                hold(self, 0)
            self._sets[key] = found
        return found

    def merge(self, sets: list[EarleySet]) -> EarleySet:
        key = tuple(sorted({member.id for member in sets}))
        found = sets[0] if len(key) == 1 else self._merged.get(key)
        if found is None:
            items: Items = {}
            for member in sets:
                _add(member.items, items)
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
        self.prediction = chart.grammar.predict({symbol_at[item.dot] for item in items.values()})
        self._after: dict[int, Items] | None = None
        self._continuations: dict[int, Continuation] = {}
        self._onward: dict[int, Stage] | None = None
        self._sizes: dict[int, int] | None = None
        self._is_evicted = False
        self._joint = Joint(items) if is_joint(self.id) else None

    def forget(self) -> None:
        self._after = None
        self._continuations = {}
        self._onward = None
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
        completed: list[Item] = []
        for item in self.items.values():
            if grammar.symbol_at[item.dot] in spread.symbols and _move(item, found):
                completed.append(item)
        for item in completed if len(completed) <= _FEW_ITEMS else _uncovered(completed, grammar):
            known = item.origin._known_after(item.head)
            if known is None:
                pending.append((item.origin, item.head))
            else:
                _add(known, found)
        if len(pending) > count:
            return None
        for dot in spread.dots:
            origin, head = self._caller(grammar.head_at[dot])
            found[grammar.item_key(dot, origin.id, head)] = Item(dot, origin, head)
        spend(120 * (len(found) + len(self.items)))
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
        for opening in self.chart.part.lexicon.openings(self.prediction, not_first, tag):
            if opening.groups & out.wanted:
                out.threads.append(
                    Thread(opening.lexeme, self.continuation(opening.symbol, opening.keywords))
                )

    def continuation(self, symbol: int, keywords: tuple[int, ...]) -> Continuation:
        """What follows a terminal, skippable text or one of the keywords."""
        found = self._continuations.get(symbol)
        if found is None:
            if keywords:
                found = _AfterKeyword(self, keywords)
            else:
                found = _Scanned(self, symbol) if symbol > 0 else _Skipped(self, symbol)
            self._remember()
            self._continuations[symbol] = found
        return found

    def onward(self, symbol: int, measures: bool) -> Stage:
        key = 2 * symbol + measures
        found = None if self._onward is None else self._onward.get(key)
        if found is None:
            found = _Onward(self, symbol, measures)
            self._remember()
            if self._onward is None:
                self._onward = {}
            self._onward[key] = found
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
        grammar, rests = self.chart.grammar, self.chart.part.lexicon.rest_sizes()
        spend(100 * (len(self.items) + len(self.prediction.waiting)))
        sizes = {COMPLETE: 0}
        for item in self.items.values():
            symbol = grammar.symbol_at[item.dot]
            size = rests[item.dot + 1] + (item.origin._sizes or {})[item.head]
            sizes[symbol] = min(size, sizes.get(symbol, UNBOUNDED))
        self._sizes = self.prediction.finish(sizes, rests, grammar)


def _add(items: Items, found: Items) -> None:
    spend(_MERGE_WORK * len(items))
    found.update(items)


def _uncovered(completed: list[Item], grammar: Productions) -> list[Item]:
    """Those that completing another does not complete in turn. In `a: a a` that is one, however many."""
    kept: list[Item] = []
    covered: set[int] = set()
    for item in sorted(completed, key=_origin_id, reverse=True):  # an origin is older than its set
        key = grammar.item_key(0, item.origin.id, item.head)
        if key in covered:
            continue
        covered.add(key)
        kept.append(item)
        spend(2 * _MERGE_WORK * len(item.origin.items))
        symbols = item.origin.prediction.spread(item.head, grammar).symbols
        for outer in item.origin.items.values():
            if grammar.symbol_at[outer.dot] in symbols and grammar.can_end_at[outer.dot + 1]:
                covered.add(grammar.item_key(0, outer.origin.id, outer.head))
    return kept


def _origin_id(item: Item) -> int:
    return item.origin.id


def _move(item: Item, found: Items) -> bool:
    """Step an item over its symbol, and over any empty ones after it. True if that completes it."""
    grammar, origin = item.origin.chart.grammar, item.origin
    stop = grammar.stop_at[item.dot + 1]
    for dot in range(item.dot + 1, stop):
        key = grammar.item_key(dot, origin.id, item.head)
        if key in found:  # and so are those after it
            break
        found[key] = Item(dot, origin, item.head)
    return grammar.can_end_at[item.dot + 1]


@final
@mypyc_attr(acyclic=True)
class _Onward(Stage):
    """All the rest of the text, once `symbol`, begun in one set, is read or skipped.

    Each item that waits for it goes on to its end, and then to the same stage of its origin. So a
    context shares its scans with every context inside it.
    """

    def __init__(self, source: EarleySet, symbol: int, measures: bool) -> None:
        super().__init__(ALL_GROUPS, False)
        self.is_context = True
        self._measures = measures
        chart, grammar = source.chart, source.chart.grammar
        stages = chart.stages(measures)
        rests: list[Stage] = []
        items: list[Item] = []
        goals = source.prediction.goals(symbol, grammar) if symbol > 0 else None
        for item in source.items.values():
            if goals is None:
                rests.append(stages.rest(item.dot).after_skipping(symbol))
            elif grammar.symbol_at[item.dot] in goals:
                rests.append(stages.tail(item.dot, symbol))
            else:
                continue
            items.append(item)
        charge(300 + 20 * len(source.items))
        self._rests = tuple(rests)
        self._items = tuple(items)
        self._has_sequel = chart.then is not DONE

    def explore(self, at: Exit, rest: int, explorer: Explorer) -> list[Exit]:
        exits: list[Exit] = []
        for index in range(len(self._items)):
            if explorer.has_given_up:
                break
            item = self._items[index]
            size = item.origin.size_after(item.head) if self._measures else 0
            for way in explorer.through(self._rests[index], at, size):
                if item.head != COMPLETE:
                    exits.extend(explorer.through(item.origin.onward(item.head, self._measures), way, 0))
                elif self._has_sequel:
                    exits.append(way)
        return exits


@mypyc_attr(acyclic=True)
class _InSet(Staged):
    def __init__(self, source: EarleySet, symbol: int) -> None:
        super().__init__(source.chart.then)
        self.has_many_threads = True
        self.source = source
        self.symbol = symbol

    def stage(self, measures: bool) -> Stage:
        return self.source.onward(self.symbol, measures)

    def outlook(self) -> Outlook:
        return self.source.chart.stages(False).outlooks[min(self.symbol, 0)]


@final
@mypyc_attr(acyclic=True)
class _Scanned(_InSet):
    def __init__(self, source: EarleySet, terminal: int) -> None:
        super().__init__(source, terminal)
        self.target: EarleySet | None = None

    def next_set(self) -> EarleySet:
        target = self.target
        if target is None:
            target = self.target = self.source.chart.intern(self.source.after(self.symbol))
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
        return self.source.size_after(self.symbol)

    def own_bound(self) -> int:
        return _with_margin(self.own_size(0), self.source.chart.part)


@final
@mypyc_attr(acyclic=True)
class _Skipped(_InSet):
    def not_first(self) -> CharSet:
        return self.source.chart.part.lexicon.not_first(self.symbol)

    def resume(self, tag: int, out: Expansion) -> None:
        self.source.offer(self.not_first(), tag, out)

    def own_size(self, tag: int) -> int:
        source, rests = self.source, self.source.chart.part.lexicon.rest_sizes()
        size = min([rests[item.dot] + item.origin.size_after(item.head) for item in source.items.values()])
        return size + (1 if size and self.not_first().has(ord("a")) else 0)  # a comment needs its line ended

    def own_bound(self) -> int:
        part = self.source.chart.part
        return _with_margin(self.own_size(0) + part.lexicon.skip_margin(), part)


@final
@mypyc_attr(acyclic=True)
class _AfterKeyword(Switch):
    def __init__(self, source: EarleySet, keywords: tuple[int, ...]) -> None:
        super().__init__(source.chart.then)
        self.source = source
        self.keywords = keywords

    def branch(self, tag: int) -> Continuation:
        return self.source.continuation(self.keywords[tag], ())

    def outlook(self) -> Outlook:
        return self.source.chart.stages(False).outlooks[0]

    def own_size(self, tag: int) -> int:
        return self.source.size_after(self.keywords[tag])

    def own_bound(self) -> int:
        return max([self.source.size_after(keyword) for keyword in self.keywords])


def _with_margin(size: int, part: GrammarPart) -> int:
    return size if part.ban is None else UNBOUNDED >> 10  # a ban may force a longer text
