"""Lexemes for a changing choice among many words, such as the keys that an object has left.

Words are cut into blocks, and blocks stand on shelves. Taking a word changes one block and its shelf. The
rest keep their scans, and the shelf's new scan is put together from those of its blocks.
"""

from __future__ import annotations

from typing import Final, final

from mypy_extensions import mypyc_attr

from handrail.engine.cache import new_id
from handrail.engine.quoted_sets import BLOCK, EVERY_WORD, Listed

_SHELF: Final = 16 * BLOCK
_MEMO_ENTRIES: Final = 1024


@final
@mypyc_attr(acyclic=True)
class Shelves:
    def __init__(self, words: list[str]) -> None:
        self._words = words
        self._known: dict[int, Listed] = {}

    def offering(self, allowed: int) -> tuple[Listed, ...]:
        """Lexemes for the words in this bit mask, each tagged with its index."""
        return self._cut(0, allowed, _SHELF) if allowed >> BLOCK else (self._lexeme(0, allowed),)

    def _cut(self, offset: int, allowed: int, width: int) -> tuple[Listed, ...]:
        found: list[Listed] = []
        while allowed:
            start = (allowed.bit_length() - 1) // width * width
            last = allowed >> start
            allowed ^= last << start
            found.append(self._lexeme(offset + start, last))
        found.reverse()
        return tuple(found)

    def _lexeme(self, start: int, allowed: int) -> Listed:
        words, stop = self._words, start + allowed.bit_length()
        if allowed & (allowed - 1) == 0:
            return Listed(words, stop - 1, stop, 0, EVERY_WORD, True, 0)
        key = allowed * len(words) + start
        lexeme = self._known.get(key)
        if lexeme is None:
            if len(self._known) > _MEMO_ENTRIES + len(words) // 4:
                self._known = {}
            lexeme = Listed(words, start, stop, 0, allowed, True, new_id())
            if allowed >> BLOCK:
                lexeme.blocks = self._cut(start, allowed, BLOCK)
            self._known[key] = lexeme
        return lexeme
