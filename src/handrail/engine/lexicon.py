"""The lexemes of a grammar's terminals, and of the text that may be skipped between them."""

from __future__ import annotations

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from handrail.engine.analysis import only_text
from handrail.engine.cache import charge, paired
from handrail.engine.charset import ALL_CHARS, NO_CHARS, CharSet
from handrail.engine.dispatch import name_lexeme
from handrail.engine.expression import NOTHING, UNBOUNDED, Expression
from handrail.engine.filters import Filter
from handrail.engine.groups import WIDE_GROUPS, ascii_in, groups_touching
from handrail.engine.lexeme import Lexeme
from handrail.engine.operators import ANYTHING, both, chars, concat, sized
from handrail.engine.outlook import Outlook
from handrail.engine.productions import COMPLETE, END_OF_TEXT, Prediction, Productions
from handrail.engine.text import text_lexeme
from handrail.engine.work import spend

_DETOUR_BYTES: Final = 64  # skipped text may rule out the shortest terminal after it
_NEARLY_ALL: Final = ALL_CHARS.size // 2
_MANY_KEYWORDS: Final = 8
_EXPLORED_STATES: Final = 64


@final
@mypyc_attr(acyclic=True)
class Opening:
    """A terminal's lexeme; a negative `symbol` stands for skippable text.

    One lexeme may read many keywords. It then ends with an index into `keywords`, and `symbol` is only a key.
    """

    def __init__(self, symbol: int, lexeme: Lexeme, keywords: tuple[int, ...] = ()) -> None:
        self.symbol = symbol
        self.keywords = keywords
        self.lexeme = lexeme
        self.groups = lexeme.first_groups()


@final
class Lexicon:
    def __init__(self, grammar: Productions, ban: Filter | None) -> None:
        self.grammar = grammar
        self.ban = ban
        self._skip_symbols = list(range(-len(grammar.skippable), 0))
        self._languages = grammar.terminals | {
            -1 - number: text.language for number, text in enumerate(grammar.skippable)
        }
        texts = {} if ban else {symbol: only_text(language) for symbol, language in grammar.terminals.items()}
        self._keywords = {symbol: text for symbol, text in texts.items() if text}  # a ban needs the tags
        self._lexemes: dict[int, Lexeme | None] = {}
        self._openings: dict[int, list[Opening]] = {}
        self._skips: dict[int, list[int]] = {}
        self._restricted: dict[int, list[CharSet]] = {}
        self._rest_sizes: list[int] = []
        self._skip_margin = -1

    def forget(self) -> None:
        self.grammar.forget()
        self._openings = {}

    def not_first(self, skipped: int) -> CharSet:
        """What cannot come straight after this skippable text."""
        return self.grammar.skippable[-1 - skipped].extenders

    def lexeme(self, symbol: int, not_first: CharSet, tag: int) -> Lexeme | None:
        if self.ban is not None:
            return text_lexeme(self.ban.apply(self._language(symbol, not_first), tag, True))
        return self._unbanned(symbol, not_first)

    def _unbanned(self, symbol: int, not_first: CharSet) -> Lexeme | None:
        key = paired(self._languages[symbol].id, not_first.id)
        if key not in self._lexemes:
            self._lexemes[key] = text_lexeme(self._language(symbol, not_first))
        return self._lexemes[key]

    def _language(self, symbol: int, not_first: CharSet) -> Expression:
        language = self._languages[symbol]
        if not (not_first.is_empty or language.alphabet.intersect(not_first).is_empty):
            firsts = language.live_chars()
            if firsts.without(not_first).is_empty:
                language = NOTHING
            elif not firsts.intersect(not_first).is_empty:
                language = both([language, concat(chars(not_first.complement()), ANYTHING)])
        return sized(language, 1, UNBOUNDED)  # the parser itself steps over an empty terminal

    def first_groups(self, symbols: list[int]) -> i64:
        groups: i64 = 0
        for symbol in symbols:
            lexeme = self._unbanned(symbol, NO_CHARS)
            if lexeme is not None:
                groups |= lexeme.first_groups()
        return groups

    def open(self, symbols: list[int], not_first: CharSet, tag: int) -> list[Opening]:
        lexemes = [(symbol, self.lexeme(symbol, not_first, tag)) for symbol in symbols]
        return [Opening(symbol, lexeme) for symbol, lexeme in lexemes if lexeme is not None]

    def openings(self, prediction: Prediction, not_first: CharSet, tag: int) -> list[Opening]:
        """The lexemes that can come next where these symbols are expected."""
        key = paired(paired(prediction.id, not_first.id), tag)
        found = self._openings.get(key)
        if found is None:
            charge(200 + 100 * len(prediction.terminals))
            symbols = prediction.terminals + self.skips_before(list(prediction.expected))
            keywords = {self._keywords[symbol]: symbol for symbol in symbols if symbol in self._keywords}
            if len(keywords) < _MANY_KEYWORDS:
                found = self.open(symbols, not_first, tag)
            else:
                merged = set(keywords.values())
                found = self.open([symbol for symbol in symbols if symbol not in merged], not_first, tag)
                found += self._open_together(keywords, not_first)
            self._openings[key] = found
        return found

    def _open_together(self, keywords: dict[str, int], not_first: CharSet) -> list[Opening]:
        texts = sorted([text for text in keywords if not not_first.has(ord(text[0]))])
        if not texts:
            return []
        lexeme = name_lexeme([text.encode() for text in texts])
        return [
            Opening(self.grammar.symbol_count + lexeme.id, lexeme, tuple([keywords[text] for text in texts]))
        ]

    def skips_before(self, expected: list[int]) -> list[int]:
        """The skippable texts after which one of these symbols can still begin."""
        found: list[int] = []
        for symbol in expected:
            if len(found) < len(self.grammar.skippable):
                found += [skipped for skipped in self._skips_before(symbol) if skipped not in found]
        return sorted(found)

    def _skips_before(self, symbol: int) -> list[int]:
        found = self._skips.get(symbol)
        if found is None:
            terminals = self.grammar.prediction_of(symbol).terminals
            found = self._skips[symbol] = [
                skipped
                for skipped in self._skip_symbols
                if symbol == END_OF_TEXT or self._can_follow(terminals, skipped)
            ]
        return found

    def _can_follow(self, terminals: list[int], skipped: int) -> bool:
        return any(
            self.lexeme(symbol, not_first, 0)
            for not_first in self._restrictions(skipped)
            for symbol in terminals
        )

    def _restrictions(self, skipped: int) -> list[CharSet]:
        """What a terminal cannot begin with after this skipped text, or after any that can follow it."""
        if skipped not in self._restricted:
            reached = [skipped]
            for current in reached:
                spend(100 * len(reached) * len(self.grammar.skippable))
                for other in self._skip_symbols:
                    if other not in reached and self.lexeme(other, self.not_first(current), 0):
                        reached.append(other)
            self._restricted[skipped] = sorted([self.not_first(text) for text in reached], key=_size_of)
        return self._restricted[skipped]

    def outlooks(self, after_end: i64) -> list[Outlook]:
        """The outlook after a terminal, and at each negative symbol that after its skippable text.

        What follows the grammar begins with one of the groups `after_end`.
        """
        usuals = [ALL_CHARS if after_end & WIDE_GROUPS else ascii_in(after_end)]
        usual = openers = NO_CHARS
        for language in self._languages.values():
            before, opening = _until_anything(language)
            usuals.append(before)
            openers = openers.union(opening)
        for members in sorted(usuals, key=_size_of):  # a Unicode class is slow to join, so it comes last
            usual = usual.union(members)
        opener_groups: i64 = groups_touching(openers)
        firsts = [usual] + [usual.without(text.extenders) for text in reversed(self.grammar.skippable)]
        return [
            Outlook(after_end | groups_touching(first), usual, opener_groups | after_end) for first in firsts
        ]

    def skip_margin(self) -> int:
        """The bytes that it may take to get from the end of skipped text to any terminal."""
        if self._skip_margin < 0:
            openings = self.open(self._skip_symbols, NO_CHARS, 0)
            margin = sum([len(opening.lexeme.endings()[0][0]) for opening in openings])
            firsts = int(self.first_groups(list(self.grammar.terminals)))
            for skipped in self._skip_symbols:
                if all(groups_touching(not_first) & firsts for not_first in self._restrictions(skipped)):
                    margin += _DETOUR_BYTES
                    break
            self._skip_margin = margin
        return self._skip_margin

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


def _size_of(members: CharSet) -> int:
    return members.size


def _until_anything(language: Expression) -> tuple[CharSet, CharSet]:
    """The characters that a match keeps to, until one of the second set lets in nearly anything."""
    if language.alphabet.size < _NEARLY_ALL:
        return language.alphabet, NO_CHARS
    usual = openers = NO_CHARS
    states = [language]
    for state in states:
        if len(states) > _EXPLORED_STATES:
            return language.live_chars(), language.live_chars()
        usual = usual.union(state.live_chars())
        classes = state.partition().classes()
        for label in range(1, len(classes)):
            target = state.after_class(label)
            if target.is_live() and target.live_chars().size >= _NEARLY_ALL:
                openers = openers.union(classes[label])
            elif target.is_live() and target not in states:
                states.append(target)
    return usual, openers
