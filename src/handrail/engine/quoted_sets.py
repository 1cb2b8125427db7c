"""Quoted strings that must be in a list, or must not be in one."""

from __future__ import annotations

from typing import Final, final

from librt.strings import BytesWriter
from librt.vecs import append, vec
from mypy_extensions import i32, i64, mypyc_attr

from handrail.engine.analysis import count_up_to, example, is_open
from handrail.engine.cache import new_id
from handrail.engine.expression import Expression
from handrail.engine.filters import without_under_ban
from handrail.engine.groups import ALL_GROUPS, GROUP, groups_of
from handrail.engine.lexeme import END, ONE_BYTE, Lexeme, ending
from handrail.engine.operators import ANYTHING
from handrail.engine.spelling import (
    BACKSLASH,
    QUOTE,
    Prefix,
    is_plain_in_quotes,
    lead_byte,
    spell,
    widest_spelling,
)
from handrail.engine.text import LONGEST_CHARACTER, CharLexeme, Partial, Text, quoted_lexeme
from handrail.engine.trie import Frontier, Trie
from handrail.engine.words import Words, code_at, first_from, one_of
from handrail.engine.work import spend

EVERY_WORD: Final = -1
BLOCK: Final = 60  # words whose mask is a machine integer, and that are quick to walk
_DELETE: Final = 0x7F
_PLAIN_CHARACTERS: Final = 93  # ASCII that is printable and needs no escape
_SLASH: Final = 0x2F  # it stands for itself, and has a short escape too
_UNICODE_ESCAPE: Final = 0x75


def _may_be_escaped(code: i64) -> bool:
    return code == _DELETE or not is_plain_in_quotes(code)


@final
@mypyc_attr(acyclic=True)
class Listed(CharLexeme):
    """One of `words[start:stop]`, of which `depth` characters are read. Its tag, if any, is the index.

    Bit `i` of `allowed` says whether `words[start + i]` is on offer. Printable ASCII has one spelling
    here, so that a model cannot wander off through escapes and the bytes of a lone word are forced.
    """

    def __init__(
        self,
        words: list[str],
        start: i64,
        stop: i64,
        depth: i64,
        allowed: int,
        is_tagged: bool,
        state_id: int,
    ) -> None:
        super().__init__(state_id, False)
        self.words = words
        self.start = start
        self.stop = stop
        self.depth = depth
        self.allowed = allowed
        self.is_tagged = is_tagged
        self.blocks: tuple[Listed, ...] | None = None  # at depth 0; between them they offer these words
        self._part_ids: dict[int, int] | None = None
        self._longest_ending = -1

    def _allowed_in(self, start: i64, stop: i64) -> int:
        if start >= stop:
            return 0
        if self.allowed == EVERY_WORD:
            return EVERY_WORD
        return self.allowed >> int(start - self.start) & ((1 << int(stop - start)) - 1)

    def step(self, byte: i64) -> Lexeme | None:
        if is_plain_in_quotes(byte):
            return self.after(byte, False)
        if byte == QUOTE:
            is_whole = len(self.words[self.start]) == self.depth and self.allowed & 1 == 1
            return None if not is_whole else ending(self.start) if self.is_tagged else END
        return self.begin(byte)

    def after(self, code: i64, is_escaped: bool) -> Lexeme | None:
        if is_escaped and not _may_be_escaped(code):
            return None
        start = first_from(self.words, self.start, self.stop, self.depth, code)
        if start == self.stop or code_at(self.words[start], self.depth) != code:
            return None
        stop = first_from(self.words, start + 1, self.stop, self.depth, code + 1)
        allowed = self._allowed_in(start, stop)
        if not allowed:
            return None
        following = Listed(self.words, start, stop, self.depth + 1, allowed, self.is_tagged, 0)
        if stop - start > BLOCK:
            following.blocks = self.blocks
        return following

    def parts(self) -> list[Lexeme] | None:
        if self.blocks is None:
            return None
        found: list[Lexeme] = []
        for block in self.blocks:
            start, stop = max(block.start, self.start), min(block.stop, self.stop)
            if block._allowed_in(start, stop):
                found.append(block._part(start, stop, self.depth) if self.depth else block)
        return found

    def _part(self, start: i64, stop: i64, depth: i64) -> Listed:
        """A later state of this block, under an id that stays, so that its scan is kept."""
        ids = self._part_ids = self._part_ids or {}
        part_id = ids.setdefault(depth * BLOCK + start - self.start, new_id()) if self.id else 0
        return Listed(self.words, start, stop, depth, self._allowed_in(start, stop), self.is_tagged, part_id)

    def _next_codes(self, low: i64, high: i64, is_escaped: bool, most: int) -> list[int]:
        codes: list[int] = []
        at = first_from(self.words, self.start, self.stop, self.depth, low)
        while at < self.stop and len(codes) < most:
            code = code_at(self.words[at], self.depth)
            if code > high:
                break
            following = first_from(self.words, at + 1, self.stop, self.depth, code + 1)
            if self._allowed_in(at, following) and (not is_escaped or _may_be_escaped(code)):
                codes.append(code)
            at = following
        return codes

    def partial(self, prefix: Prefix) -> Lexeme | None:
        for low, high in prefix.ranges:
            if self._next_codes(low, high, prefix.is_escape, 1):
                return Partial(self, prefix, 0)
        return None

    def choices(self, prefix: Prefix) -> list[int]:
        return [
            code for low, high in prefix.ranges for code in self._next_codes(low, high, prefix.is_escape, 1)
        ]

    def next_bytes(self) -> bytes:
        if self.stop - self.start == 1:
            code = code_at(self.words[self.start], self.depth)
            if code < 0 or not _may_be_escaped(code):
                return ONE_BYTE[QUOTE if code < 0 else code]
        return _spelled_next(self.words, self.start, self.stop, self.depth)

    def first_groups(self) -> i64:
        return ALL_GROUPS

    def has_tags(self) -> bool:
        return self.is_tagged

    def endings(self) -> list[tuple[bytes, int]]:
        return [
            (spell(self.words[index][self.depth :], True) + b'"', int(index) if self.is_tagged else 0)
            for index in range(self.start, self.stop)
            if self._allowed_in(index, index + 1)
        ]

    def longest_ending(self) -> int:
        if self._longest_ending < 0:
            if self.blocks is None:
                sizes = [len(spell(self.words[index], True)) for index in range(self.start, self.stop)]
                self._longest_ending = max(sizes) + LONGEST_CHARACTER
            else:
                self._longest_ending = max([block.longest_ending() for block in self.blocks])
        return self._longest_ending


def _spelled_next(words: list[str], at: i64, stop: i64, depth: i64) -> bytes:
    """The first bytes of what follows `depth` in these words, with printable ASCII as itself."""
    found = BytesWriter()
    has_escapes = False
    last: i64 = -1
    while at < stop:
        code = code_at(words[at], depth)
        at = first_from(words, at + 1, stop, depth, code + 1)
        if code < 0:
            found.append(QUOTE)
            continue
        has_escapes = has_escapes or _may_be_escaped(code)
        if (code >= 0x80 or is_plain_in_quotes(code)) and lead_byte(code) != last:
            last = lead_byte(code)
            found.append(last)
    if has_escapes:
        found.append(BACKSLASH)
    return found.getvalue()


def unlisted(inner: Text, excluded: list[Words]) -> Lexeme | None:
    """A quoted match of `inner` that is none of the excluded words, or None if there is none."""
    if not excluded:
        return inner
    size = 0
    for words in excluded:
        size += words.size()
    if count_up_to(inner.expression, size + 1) <= size and spare_count(inner.expression, excluded, 1) == 0:
        return None
    return Unlisted(inner, excluded)


def spare_count(expression: Expression, excluded: list[Words], limit: int) -> int:
    """How many matches are not among the excluded words, or `limit` if that many are."""
    size = sum([words.size() for words in excluded])
    total = count_up_to(expression, size + limit)
    if total == size + limit:
        return limit
    taken = {word for words in excluded for word in words.suffixes() if expression.matches(word)}
    return min(limit, total - len(taken))


@final
@mypyc_attr(acyclic=True)
class Unlisted(CharLexeme):
    """Turns into the shared state `inner` as soon as the text parts from every excluded word."""

    def __init__(self, inner: Text, excluded: list[Words]) -> None:
        super().__init__(0, False)
        self.inner = inner
        self.excluded = excluded

    def _is_excluded(self) -> bool:
        return any(words.ends_here() for words in self.excluded)

    def step(self, byte: i64) -> Lexeme | None:
        if is_plain_in_quotes(byte):
            return self.after(byte, False)
        if byte == QUOTE:
            return None if self._is_excluded() else self.inner.step(byte)
        return self.begin(byte)

    def after(self, code: i64, is_escaped: bool) -> Lexeme | None:
        inner = quoted_lexeme(self.inner.expression.after(code))
        if inner is None:
            return None
        excluded: list[Words] = []
        for words in self.excluded:
            rest = words.after(code)
            if rest is not None:
                excluded.append(rest)
        return unlisted(inner, excluded)

    def _remaining(self, suffixes: list[str]) -> Text | None:
        return quoted_lexeme(without_under_ban(self.inner.expression, one_of(suffixes)))

    def _suffixes(self) -> list[str]:
        return [suffix for words in self.excluded for suffix in words.suffixes()]

    def _can_carry_on(self, prefix: Prefix) -> bool:
        """Whether an excluded word has one of the prefix's characters next."""
        for words in self.excluded:
            for low, high in prefix.ranges:
                start, stop = words.between(low, high)
                if start < stop:
                    return True
        return False

    def partial(self, prefix: Prefix) -> Lexeme | None:
        inner = self.inner.partial(prefix)
        if inner is None or not self._can_carry_on(prefix):
            return inner
        if not is_open(self.inner.expression):
            exact = self._remaining(self._suffixes())
            return None if exact is None else exact.partial(prefix)
        return Partial(self, prefix, 0)

    def choices(self, prefix: Prefix) -> list[int]:
        return self.inner.choices(prefix)

    def next_bytes(self) -> bytes:
        return self.inner.next_bytes()

    def first_groups(self) -> i64:
        return self.inner.first_groups()

    def _watched_groups(self) -> i64:
        """Those of the bytes after which the text may still be an excluded word, `\\u` aside."""
        groups: i64 = 0
        for words in self.excluded:
            if words.next_groups == 0:
                words.next_groups = groups_of(
                    _spelled_next(words.words, words.start, words.stop, words.depth)
                )
            groups |= words.next_groups
        return groups | GROUP[BACKSLASH] if groups & GROUP[_SLASH] else groups

    def stand_in(self, trie: Trie, frontier: Frontier, wants_exits: bool) -> Lexeme:
        """`inner` less only those words that a token from here can run into, which is seldom any."""
        needed = GROUP[QUOTE] if is_open(self.inner.expression) else ALL_GROUPS
        pending: list[tuple[int, Lexeme]] = []
        hits: list[str] = []
        watched = self._watched_groups()
        for node in frontier.nodes if needed == ALL_GROUPS else _before_quotes(trie, frontier):
            if _is_watched(trie, i64(node), watched, needed):
                self._probe(trie, i64(node), self, needed, pending, hits)
        while pending:
            parent, state = pending.pop()
            watched = state._watched_groups() if isinstance(state, Unlisted) else state.first_groups()
            for child in range(i64(trie.first_child[parent]), i64(trie.first_child[parent + 1])):
                if _is_watched(trie, child, watched, needed):
                    self._probe(trie, child, state, needed, pending, hits)
        if not hits:
            return self.inner.near(trie.longest + 1)
        near = self.inner.near(trie.longest + 1) if needed == GROUP[QUOTE] else self.inner
        return quoted_lexeme(without_under_ban(near.expression, one_of(hits))) or self

    def budget_stand_in(self, trie: Trie, frontier: Frontier) -> tuple[Lexeme, int]:
        is_roomy = sum([words.size() for words in self.excluded]) < _PLAIN_CHARACTERS
        if (
            is_roomy
            and self.inner.expression is ANYTHING
            and self.stand_in(trie, frontier, False) is self.inner
        ):
            return self.inner, 1  # one more byte parts from every word
        return self, 0

    def _probe(
        self,
        trie: Trie,
        node: i64,
        state: Lexeme,
        needed: i64,
        pending: list[tuple[int, Lexeme]],
        hits: list[str],
    ) -> None:
        byte = trie.labels[node]
        target = state.step(byte)
        if isinstance(target, Unlisted) or (isinstance(target, Partial) and target.id == 0):
            pending.append((node, target))
        elif isinstance(state, Unlisted):
            skipped = self.excluded[0].depth
            for words in state.excluded:
                if byte == QUOTE:
                    if words.ends_here():
                        hits.append(words.words[words.start][skipped:])
                elif needed == ALL_GROUPS and target is not state.inner.step(byte):
                    hits += [word[skipped:] for word in words.words[words.start : words.stop]]

    def endings(self) -> list[tuple[bytes, int]]:
        text = example(self.inner.expression)
        suffixes = self._suffixes()
        if text in suffixes:
            spend(100 * len(suffixes))
            text = example(without_under_ban(self.inner.expression, one_of(suffixes)))
        return [(spell(text, True) + b'"', 0)]

    def longest_ending(self) -> int:
        language = self.inner.expression
        if language is ANYTHING:  # one more character parts from every word
            return 2 * LONGEST_CHARACTER
        width = widest_spelling(language.alphabet, True)
        detour = (max([words.longest() for words in self.excluded]) + 1) * width
        return min(self.inner.longest_ending() + detour, language.max_length * width + LONGEST_CHARACTER)


def _before_quotes(trie: Trie, frontier: Frontier) -> vec[i32]:
    """The frontier's nodes that have a quote at or below them."""
    if not frontier.knows_quotes:
        nodes = vec[i32]()
        for node in frontier.nodes:
            if (GROUP[trie.labels[i64(node)]] | trie.groups_below[i64(node)]) & GROUP[QUOTE]:
                nodes = append(nodes, node)
        frontier.before_quotes = nodes
        frontier.knows_quotes = True
    return frontier.before_quotes


def _is_watched(trie: Trie, node: i64, watched: i64, needed: i64) -> bool:
    """Whether the node's byte may carry on an excluded word, in a token with one of the `needed` groups."""
    group = GROUP[trie.labels[node]]
    if (group | trie.groups_below[node]) & needed == 0:
        return False
    if group & watched or group != GROUP[BACKSLASH]:
        return group & watched != 0
    escape = trie.child(node, _UNICODE_ESCAPE)
    return needed == ALL_GROUPS or (escape != 0 and trie.groups_below[escape] & needed != 0)
