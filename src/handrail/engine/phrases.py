"""Text that holds none of a list of phrases: an Aho-Corasick automaton, built as it is read."""

from __future__ import annotations

import unicodedata
from functools import cache
from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from handrail.engine.ban_text import CleanText
from handrail.engine.cache import Memoising, charge, hold
from handrail.engine.charset import (
    ALL_CHARS,
    ASCII,
    CharSet,
    Partition,
    char_ranges,
    chars_of,
    class_each,
    one_class,
)
from handrail.engine.expression import NOTHING, UNBOUNDED, Expression
from handrail.engine.groups import groups_touching
from handrail.engine.lexeme import Lexeme
from handrail.engine.operators import STATE_BYTES
from handrail.engine.unicode import case_families, fold, in_any_case, python_class
from handrail.engine.words import Words, all_words

WORD: Final = "word"
PREFIX: Final = "prefix"
SUBSTRING: Final = "substring"
_UNSPACED_SCRIPTS: Final = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")
_INDIC: Final = range(0x900, 0xE00)


def is_word_char(code: int) -> bool:
    """Python's `\\w`, and the vowel signs that Indic scripts write inside words."""
    if code < 0x80:
        return 0x61 <= code | 32 <= 0x7A or 0x30 <= code <= 0x39 or code == 0x5F
    return chr(code).isalnum() or (code in _INDIC and unicodedata.category(chr(code))[0] == "M")


@cache
def word_chars() -> CharSet:
    return python_class("w").union(char_ranges([(code, code) for code in _INDIC if is_word_char(code)]))


def needs_boundary(code: int) -> bool:
    """Whether a phrase that begins or ends with this character must be at the edge of a word there."""
    return is_word_char(code) and (
        code < 0xE00 or not unicodedata.name(chr(code), "").startswith(_UNSPACED_SCRIPTS)
    )


def fold_text(text: str) -> str:
    return text.lower() if text.isascii() else "".join([chr(fold(ord(char))) for char in text])


@final
class Phrases(Memoising):
    """`match` is `WORD`, `PREFIX` or `SUBSTRING`: which ends of a phrase must be the ends of a word."""

    def __init__(self, phrases: list[str], match: str, is_case_sensitive: bool) -> None:
        forms = set(phrases)
        for phrase in phrases:
            if not phrase.isascii():  # ß is SS in capitals, and é may be written as two characters
                cases = [phrase] if is_case_sensitive else [phrase, phrase.upper(), phrase.casefold()]
                forms.update([unicodedata.normalize(form, case) for case in cases for form in ("NFC", "NFD")])
        self.words = all_words(sorted(forms if is_case_sensitive else {fold_text(form) for form in forms}))
        self.checks_start = match != SUBSTRING
        self.checks_end = match == WORD
        self.is_case_sensitive = is_case_sensitive
        self._states: dict[tuple[int, ...], Clean] = {}
        self._partition: Partition | None = None
        self._fillers: CharSet | None = None
        self._telling_groups: i64 = 0
        self._harmless: CharSet | None = None
        self.codes_before_boundaries: tuple[int, list[int]] = (0, [])  # kept by `CleanText`, for one trie
        last_codes = [ord(char) for char in {word[-1] for word in self.words.words}]
        self._open_ends = [code for code in last_codes if not needs_boundary(code)]

    def forget(self) -> None:
        self._states = {}

    def start(self) -> Clean:
        return self.state([], False, False)

    def state(self, begun: list[Words], is_in_word: bool, is_pending: bool) -> Clean:
        key = tuple(
            [is_in_word + 2 * is_pending] + [int(words.start) << 24 | int(words.depth) for words in begun]
        )
        found = self._states.get(key)
        if found is None:
            charge(STATE_BYTES)
            if not self._states:
                hold(self, 0)
            found = self._states[key] = Clean(self, key, begun, is_in_word, is_pending)
        return found

    def in_each_case(self, codes: list[int]) -> list[int]:
        if self.is_case_sensitive:
            return codes
        families = case_families()
        found: list[int] = []
        for code in codes:
            found += families.get(code) or [code]
        return found

    def start_partition(self) -> Partition:
        if self._partition is None:
            kinds = one_class(word_chars()).refine(one_class(ALL_CHARS))
            self._partition = kinds.refine(class_each(sorted(self.in_each_case(self.words.next_codes()))))
        return self._partition

    def telling_groups(self) -> i64:
        """Byte groups, as few as is easy, of which every phrase has one in any case."""
        if self._telling_groups == 0:
            groups = 0
            for char in {
                word.lstrip("iks")[:1] or word[0] for word in self.words.words
            }:  # i, k, s have wide cases
                groups |= groups_touching(
                    char_ranges([(code, code) for code in self.in_each_case([ord(char)])])
                )
            self._telling_groups = groups
        return self._telling_groups

    def codes(self) -> list[int]:
        return [ord(char) for char in set("".join(self.words.words))]

    def chars_after(self, char: str) -> set[str]:
        return {piece[:1] for word in self.words.words if char in word for piece in word.split(char)[1:]}

    def all_need_boundary(self) -> bool:
        """Whether no phrase is banned before a character that ends its word."""
        return self.checks_end and not self._open_ends

    def harmless_in_a_word(self) -> CharSet:
        """ASCII, and the word characters that neither begin nor end a phrase inside a word."""
        if self._harmless is None:
            firsts = [ord(char) for char in {word[0] for word in self.words.words}]
            edges = self._open_ends + [code for code in firsts if not needs_boundary(code)]
            ends = char_ranges([(code, code) for code in self.in_each_case(edges)])
            self._harmless = (word_chars() if ends.is_empty else word_chars().without(ends)).union(ASCII)
        return self._harmless

    def fillers(self) -> CharSet:
        """Word characters that are in no phrase: after one, no phrase is under way."""
        if self._fillers is None:
            self._fillers = word_chars().without(in_any_case(chars_of("".join(self.words.words))))
        return self._fillers


@final
@mypyc_attr(acyclic=True)
class Clean(Expression):
    """`begun` are the phrases under way. `is_pending`: one is complete, unless its word goes on."""

    def __init__(
        self, phrases: Phrases, key: tuple[int, ...], begun: list[Words], is_in_word: bool, is_pending: bool
    ) -> None:
        super().__init__(not is_pending, 1 if is_pending else 0, UNBOUNDED, ALL_CHARS, True)
        self.is_direct = True
        self.longest_finish = 1
        self.is_known_open = True
        self.phrases = phrases
        self.key = key
        self.begun = begun
        self.is_in_word = is_in_word
        self.is_pending = is_pending

    def next_codes(self) -> list[int]:
        """The characters that carry on a phrase under way."""
        return self.phrases.in_each_case([code for words in self.begun for code in words.next_codes()])

    def own_lexeme(self, is_quoted: bool) -> Lexeme | None:
        return CleanText(self, is_quoted)

    def split(self) -> Partition:
        return self.phrases.start_partition().refine(class_each(sorted(set(self.next_codes()))))

    def derive(self, code: int) -> Expression:
        phrases = self.phrases
        is_word = is_word_char(code)
        if self.is_pending and not is_word:
            return NOTHING
        may_begin = not (phrases.checks_start and self.is_in_word and needs_boundary(code))
        folded = code if phrases.is_case_sensitive else fold(code)
        begun: list[Words] = []
        is_pending = False
        for words in self.begun + [phrases.words] if may_begin else self.begun:
            rest = words.after(folded)
            if rest is None:
                continue
            if rest.ends_here():
                if not (phrases.checks_end and needs_boundary(code)):
                    return NOTHING
                is_pending = True
            if rest.size() > 1 or not rest.ends_here():
                begun.append(rest)
        return phrases.state(begun, is_word and phrases.checks_start, is_pending)
