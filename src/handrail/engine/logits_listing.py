"""List a mask's few banned or allowed tokens. Compiled code cannot write to logits, so NumPy does that."""

from __future__ import annotations

from typing import Any, Final, final

import numpy as np
from librt.vecs import vec
from mypy_extensions import i64, u64
from numpy.typing import NDArray

# Listing beats blending for up to one token in _RARITY, and _SLACK more.
_RARITY: Final = 15
_SLACK: Final = 512
# Multiplying this by a single bit leaves a different number in the top six bits for each.
_DE_BRUIJN: Final[u64] = 0x03F7_9D71_B4CB_0A89
_BIT_INDEX: Final = vec[i64](sorted(range(64), key=lambda bit: int(_DE_BRUIJN) << bit >> 58 & 63))


@final
class Lister:
    """Room to list the tokens on which two rows of a mask differ.

    A mispredicted branch costs as much as several tokens, so the loops write each candidate and then keep
    it, or not, by adding 1 or 0 to the count.
    """

    def __init__(self, width: i64) -> None:
        self._width = width
        self._wide_words: NDArray[np.uint64] = np.zeros((width // 256 + 1) * 4, np.uint64)
        self._words = self._wide_words.view(np.int32)[: (width + 31) >> 5]
        self._indices = vec[i64](np.empty(len(self._wide_words), np.int64))
        self._tokens = vec[i64](np.empty(width // _RARITY + _SLACK + 64, np.int64))
        self.tokens: NDArray[np.int64] = np.frombuffer(self._tokens, np.int64)  # type: ignore[call-overload]

    def list_differences(self, one: Any, other: Any, count: i64) -> i64:
        """Put them in `tokens` from `count` on, and return where they end, or -1 if they will not fit."""
        np.bitwise_xor(one, other, self._words)
        words = vec[u64](self._wide_words)
        words[self._width >> 6] &= (u64(1) << u64(self._width & 63)) - 1
        indices, tokens, bit_index = self._indices, self._tokens, _BIT_INDEX
        index_count = _find_nonzero(words, indices)
        # Each word has its share of the room, so that a row with too many tokens is given up early.
        limit = min(count + _SLACK, len(tokens) - 65)
        share = (len(tokens) - 65 - limit) // max(index_count, 1)
        for position in range(index_count):
            if count > limit + position * share:
                return -1
            index = indices[position]
            bits = words[index]
            while bits:
                for _candidate in range(i64(3)):
                    rest = bits & (bits - 1)
                    tokens[count] = index * 64 + bit_index[i64((bits ^ rest) * _DE_BRUIJN >> 58 & 63)]
                    count += i64(bits != 0)
                    bits = rest
        return count


def _find_nonzero(words: vec[u64], indices: vec[i64]) -> i64:
    """Take the row's quarters in turn, so that four of NumPy's writes can wait for memory at once."""
    count: i64 = 0
    quarter: i64 = len(words) >> 2
    for step in range(quarter):
        if words[step] | words[step + quarter] | words[step + 2 * quarter] | words[step + 3 * quarter]:
            for part in range(i64(4)):
                indices[count] = step + part * quarter
                count += i64(words[step + part * quarter] != 0)
    return count
