"""Sets of literal strings. A sorted list serves as a trie: a node is the range that shares a prefix."""

from __future__ import annotations

from bisect import bisect_left
from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from handrail.engine.cache import charge, shared
from handrail.engine.charset import CharSet, Partition, chars_of, class_each
from handrail.engine.expression import EMPTY, NOTHING, Expression
from handrail.engine.operators import STATE_BYTES, either, literal
from handrail.engine.work import spend

_SPELLED_OUT: Final = 32


def code_at(word: str, depth: i64) -> i64:
    return ord(word[depth]) if depth < len(word) else -1


def first_from(words: list[str], start: i64, stop: i64, depth: i64, code: i64) -> i64:
    """The first word in the range whose character at `depth` is at least `code`, or `stop`."""
    while start < stop:
        middle = (start + stop) >> 1
        if code_at(words[middle], depth) < code:
            start = middle + 1
        else:
            stop = middle
    return start


@final
@mypyc_attr(acyclic=True)
class Words:
    """What is left of `words[start:stop]`, sorted and distinct, after their first `depth` characters."""

    def __init__(self, words: list[str], start: i64, stop: i64, depth: i64) -> None:
        self.words = words
        self.start = start
        self.stop = stop
        self.depth = depth
        self.next_groups: i64 = 0  # kept here by the lexeme that spells them
        self._shortest: i64 = -1
        self._longest: i64 = -1

    def size(self) -> int:
        return self.stop - self.start

    def ends_here(self) -> bool:
        return len(self.words[self.start]) == self.depth

    def after(self, code: i64) -> Words | None:
        start = first_from(self.words, self.start, self.stop, self.depth, code)
        if start == self.stop or code_at(self.words[start], self.depth) != code:
            return None
        stop = first_from(self.words, start + 1, self.stop, self.depth, code + 1)
        return Words(self.words, start, stop, self.depth + 1)

    def between(self, low: i64, high: i64) -> tuple[i64, i64]:
        """The range of the words whose next character is from `low` to `high`."""
        start = first_from(self.words, self.start, self.stop, self.depth, low)
        return start, first_from(self.words, start, self.stop, self.depth, high + 1)

    def next_codes(self) -> list[int]:
        codes: list[int] = []
        at = self.start + 1 if self.ends_here() else self.start
        while at < self.stop:
            code = code_at(self.words[at], self.depth)
            codes.append(code)
            at = first_from(self.words, at + 1, self.stop, self.depth, code + 1)
        return codes

    def shortest(self) -> int:
        """The length of the shortest word, prefix included."""
        self._measure()
        return self._shortest

    def longest(self) -> int:
        self._measure()
        return self._longest

    def _measure(self) -> None:
        if self._longest < 0:
            shortest = longest = i64(len(self.words[self.start]))
            for index in range(self.start + 1, self.stop):
                length: i64 = len(self.words[index])
                shortest, longest = min(shortest, length), max(longest, length)
            self._shortest = shortest
            self._longest = longest

    def suffixes(self) -> list[str]:
        return [word[self.depth :] for word in self.words[self.start : self.stop]]


def has_word(levels: list[Words], word: str, as_prefix: bool) -> bool:
    """Whether a set made by `with_word` holds this word, or one that it begins."""
    for level in levels:
        at: int = bisect_left(level.words, word)
        if at < len(level.words) and (
            level.words[at].startswith(word) if as_prefix else level.words[at] == word
        ):
            return True
    return False


def all_words(words: list[str]) -> Words:
    return Words(words, 0, len(words), 0)


def with_word(levels: list[Words], word: str) -> list[Words]:
    """A growing set as lists of halving size, so that adding shares most of it with the set before."""
    merged = [word]
    kept = len(levels)
    while kept and levels[kept - 1].size() <= len(merged):
        kept -= 1
        merged = levels[kept].words + merged
    merged.sort()
    return levels[:kept] + [all_words(merged)]


@final
@mypyc_attr(acyclic=True)
class WordSet(Expression):
    def __init__(self, words: Words, alphabet: CharSet) -> None:
        shortest = words.shortest() - words.depth
        super().__init__(shortest == 0, shortest, words.longest() - words.depth, alphabet, True)
        self.words = words
        self.known_count = words.size()

    def split(self) -> Partition:
        return class_each(self.words.next_codes())

    def derive(self, code: int) -> Expression:
        words = self.words.after(code)
        if words is None:
            return NOTHING
        if words.size() == 1 and words.ends_here():
            return EMPTY
        charge(STATE_BYTES)
        return WordSet(words, self.alphabet)


_WORD_SETS: Final[dict[tuple[str, ...], Expression]] = shared({})


def is_text(word: str) -> bool:
    """Whether it is free of lone surrogates, which have no UTF-8."""
    return word.isascii() or chars_of(word).size == len(set(word))


def one_of(words: list[str]) -> Expression:
    spend(50 * len(words))
    key = tuple(sorted({word for word in words if is_text(word)}))
    if not key or key == ("",):
        return EMPTY if key else NOTHING
    found = _WORD_SETS.get(key)
    if found is None:
        text = "".join(key)
        charge(STATE_BYTES + 80 * len(key) + len(text))
        found = _WORD_SETS[key] = WordSet(all_words(list(key)), chars_of(text))
    return found


def any_of(words: list[str]) -> Expression:
    """As `one_of`, for part of a pattern. A few characters are spelled out, so that patterns share states."""
    longer = [word for word in words if len(word) > 1]
    if sum([len(word) for word in longer]) <= _SPELLED_OUT:
        return either([literal(word) for word in words])
    return either([one_of(longer)] + [literal(word) for word in words if len(word) <= 1])
