"""Turns a grammar into productions. Whatever is regular collapses into one terminal."""

from __future__ import annotations

from typing import Final, final

from handrail.constraints.grammars.rules import (
    Grammar,
    Options,
    Reference,
    Repetition,
    Series,
    Term,
    Terminal,
    Word,
)
from handrail.engine.analysis import extenders
from handrail.engine.charset import char_range
from handrail.engine.expression import UNBOUNDED, Expression
from handrail.engine.operators import concat, either, repeat, sequence
from handrail.engine.productions import Production, Productions, Skippable

_INLINED_DEPTH: Final = 40  # deeper rules stay rules, so that automata never recurse far
_WORDY_OPTIONS: Final = 8
_LETTERS: Final = char_range(ord("a"), ord("z"))


def in_dependency_order(rules: dict[str, Term], roots: list[str]) -> list[str]:
    """The rules that `roots` reach, each after those it uses, unless they use it too."""
    order: list[str] = []
    seen: set[str] = set()
    pending = [(name, False) for name in reversed(roots)]
    while pending:
        name, is_done = pending.pop()
        if is_done:
            order.append(name)
        elif name not in seen:
            seen.add(name)
            pending.append((name, True))
            pending += [(used, False) for used in rules[name].names() if used not in seen]
    return order


def regular_language(term: Term, known: dict[str, Expression], can_join: bool) -> Expression | None:
    """None if the term uses a rule not in `known`. Where text may be skipped, terminals cannot join."""
    if isinstance(term, Terminal):
        return term.language
    if isinstance(term, Word):
        return term.language()
    if isinstance(term, Reference):
        return known.get(term.name)
    if not (can_join or isinstance(term, Options)):
        return None
    languages: list[Expression] = []
    for member in term.members():
        language = regular_language(member, known, can_join)
        if language is None:
            return None
        languages.append(language)
    if isinstance(term, Repetition):
        return repeat(languages[0], term.low, term.high)
    return either(languages) if isinstance(term, Options) else sequence(languages)


def _as_loop(name: str, term: Term, known: dict[str, Expression]) -> Expression | None:
    """The language of a rule that recurs only as the first or the last term of its options."""
    if isinstance(term, Repetition) and term.low == 0 and term.high == 1:
        term = Options([Series([]), term.term])
    before: list[Expression] = []
    after: list[Expression] = []
    bases: list[Expression] = []
    for option in term.terms if isinstance(term, Options) else [term]:
        terms = option.terms if isinstance(option, Series) else [option]
        group = bases
        if terms and _is_call(terms[-1], name):
            terms, group = terms[:-1], before
        elif terms and _is_call(terms[0], name):
            terms, group = terms[1:], after
        language = regular_language(Series(terms), known, True)
        if language is None:
            return None
        group.append(language)
    return concat(repeat(either(before)), concat(either(bases), repeat(either(after))))


def _is_wordy(language: Expression) -> bool:
    return language.max_length == UNBOUNDED and _LETTERS.without(language.alphabet).is_empty


def _is_call(term: Term, name: str) -> bool:
    return isinstance(term, Reference) and term.name == name


@final
class Lowering:
    def __init__(self, grammar: Grammar) -> None:
        self._grammar = grammar
        self._can_join = not grammar.ignored
        self._order = in_dependency_order(grammar.rules, [grammar.start])
        self._regular: dict[str, Expression] = {}
        self._symbols: dict[object, int] = {None: 0}  # symbol 0 is the end of the text
        self._terminals: dict[int, Expression] = {}
        self._productions: list[Production] = []
        for name in self._order:
            term = grammar.rules[name]
            language = regular_language(term, self._regular, self._can_join)
            if language is None and self._can_join:
                language = _as_loop(name, term, self._regular)
            if language is not None and (language.depth <= _INLINED_DEPTH or isinstance(term, Terminal)):
                self._regular[name] = language

    def language(self) -> Expression | None:
        """The whole grammar, if it is regular."""
        return self._regular.get(self._grammar.start) if self._can_join else None

    def productions(self) -> Productions:
        grammar = self._grammar
        for name in self._order:
            if name not in self._regular:
                self._add_options(self._symbol(name), grammar.rules[name])
        start = self._lower(Reference(grammar.start))
        skippable = [
            Skippable(language, extenders(language)) for language in grammar.ignored if language.is_live()
        ]
        return Productions(len(self._symbols), self._terminals, self._productions, start, skippable)

    def _symbol(self, key: object) -> int:
        return self._symbols.setdefault(key, len(self._symbols))

    def _terminal(self, language: Expression) -> int:
        """Names and strings stay apart from other options, so that their long scans are made only once."""
        if language in self._symbols:
            return self._symbols[language]
        symbol = self._symbol(language)
        options = language.alternatives()
        wordy = [option for option in options if _is_wordy(option)]
        if len(options) == 1 or not 0 < len(wordy) <= _WORDY_OPTIONS:
            self._terminals[symbol] = language
        else:
            others = either([option for option in options if not _is_wordy(option)])
            self._productions += [(symbol, [self._terminal(option)]) for option in wordy + [others]]
        return symbol

    def _rule(self, options: list[list[int]]) -> int:
        head = self._symbol(object())
        self._productions += [(head, symbols) for symbols in options]
        return head

    def _add_options(self, head: int, term: Term) -> None:
        regular: list[Expression] = []
        for option in term.terms if isinstance(term, Options) else [term]:
            language = regular_language(option, self._regular, self._can_join)
            if language is None:
                self._productions.append((head, self._lower_series(option)))
            else:
                regular.append(language)
        if regular:
            self._productions.append((head, [self._terminal(either(regular))]))

    def _lower_series(self, series: Term) -> list[int]:
        symbols: list[int] = []
        regular: list[Expression] = []
        for term in series.terms if isinstance(series, Series) else [series]:
            language = regular_language(term, self._regular, True) if self._can_join else None
            if language is not None:
                regular.append(language)
                continue
            if regular:
                symbols.append(self._terminal(sequence(regular)))
                regular = []
            symbols.append(self._lower(term))
        return symbols + [self._terminal(sequence(regular))] if regular else symbols

    def _lower(self, term: Term) -> int:
        language = regular_language(term, self._regular, self._can_join)
        if language is not None:
            return self._terminal(language)
        if isinstance(term, Reference):
            return self._symbol(term.name)
        if isinstance(term, Repetition):
            symbol = self._lower(term.term)
            extra = UNBOUNDED if term.high == UNBOUNDED else term.high - term.low
            return self._rule([self._exactly(symbol, term.low) + self._at_most(symbol, extra)])
        head = self._symbol(object())
        self._add_options(head, term)
        return head

    def _exactly(self, symbol: int, count: int) -> list[int]:
        if count <= 3:
            return [symbol] * count
        return self._exactly(self._rule([[symbol, symbol]]), count // 2) + [symbol] * (count % 2)

    def _at_most(self, symbol: int, count: int) -> list[int]:
        """Unambiguous, and logarithmic in the count."""
        if count == UNBOUNDED:
            head = self._rule([[]])
            self._productions.append((head, [head, symbol]))
            return [head]
        if count <= 1:
            return [self._rule([[], [symbol]])] if count else []
        if count % 2 == 0:
            return [self._rule([[], [symbol] + self._at_most(symbol, count - 1)])]
        return self._at_most(self._rule([[symbol, symbol]]), count // 2) + self._at_most(symbol, 1)
