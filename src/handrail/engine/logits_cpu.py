"""Mask logits in main memory, a row at a time so that every temporary stays in the processor's cache.

NumPy has no bfloat16, so such logits arrive here as their bits, in int16.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

_BFLOAT16_NEGATIVE_INFINITY = int(np.float32(-np.inf).view(np.int32)) >> 16
_FLOAT16_NEGATIVE_INFINITY = int(np.float16(-np.inf).view(np.int16))

# How many of a mask's words allow something, for it to be worth listing the allowed or the banned tokens.
_SPARSE_SHARE = 0.1
_DENSE_SHARE = 0.85

# Row b of each table stands for the eight tokens that a mask byte b covers.
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_KEEP_BITS = -_BITS.astype(np.int16)
# fmin ignores a NaN, so it keeps an allowed logit and replaces a banned one, whatever they are.
_CEILINGS = np.where(_BITS, np.nan, -np.inf).astype(np.float32)


def mask(logits: NDArray[Any], words: NDArray[np.int32], target: NDArray[Any]) -> None:
    """Write the masked logits to `target`, which may be `logits` itself."""
    fill = _negative_infinity(logits)
    width = min(logits.shape[1], words.shape[1] * 32)
    target[:, width:] = fill
    in_place = target is logits
    # In place, a row that allows every token needs no work.
    rows = np.flatnonzero(np.bitwise_and.reduce(words, axis=1) != -1) if in_place else range(len(words))
    for row in rows:
        source, destination, row_words = logits[row, :width], target[row, :width], words[row]
        used_share = np.count_nonzero(row_words) / len(row_words)
        if used_share < _SPARSE_SHARE:
            allowed = _few_allowed(row_words, width)
            kept = source[allowed]
            destination.fill(fill)
            destination[allowed] = kept
        elif (
            used_share > _DENSE_SHARE
            and (banned := _dense_mask(row_words.tobytes(), width).few_banned()) is not None
        ):
            if not in_place:
                destination[:] = source
            destination[banned] = fill
        else:
            _blend(source, row_words.view(np.uint8), destination)


def dead_ends(logits: NDArray[Any], words: NDArray[np.int32]) -> list[int]:
    """Return the rows that have no allowed logit above -inf. The first allowed token nearly always tells."""
    fill, width = _negative_infinity(logits), logits.shape[1]
    dead_rows = []
    for row, first_word in enumerate(words[:, 0].tolist()):
        index = 0 if first_word else int((words[row] != 0).argmax())
        word = words.item(row, index)
        first = index * 32 + (word & -word).bit_length() - 1
        if word and first < width and logits.item(row, first) != fill:
            continue
        if not (_unpack(words[row].view(np.uint8), width) & (logits[row] != fill)).any():
            dead_rows.append(row)
    return dead_rows


def _negative_infinity(logits: NDArray[Any]) -> float:
    return _BFLOAT16_NEGATIVE_INFINITY if logits.dtype == np.int16 else -np.inf


def _unpack(packed: NDArray[np.uint8], width: int) -> NDArray[np.bool_]:
    return np.unpackbits(packed, count=width, bitorder="little").view(np.bool_)


def _few_allowed(words: NDArray[np.int32], width: int) -> NDArray[np.intp]:
    used = (words != 0).nonzero()[0]
    bits = _unpack(words[used].view(np.uint8), len(used) * 32).nonzero()[0]
    allowed: NDArray[np.intp] = used[bits >> 5] << 5 | bits & 31
    return allowed[: allowed.searchsorted(width)]


class _DenseMask:
    """Free text has the same mask step after step, and then it pays to list the few tokens it bans."""

    def __init__(self, packed: bytes, width: int) -> None:
        self._packed, self._width = packed, width
        self._uses = 0
        self._banned: NDArray[np.intp] | None = None

    def few_banned(self) -> NDArray[np.intp] | None:
        self._uses += 1
        if self._uses == 2:
            banned = _unpack(~np.frombuffer(self._packed, np.uint8), self._width)
            if np.count_nonzero(banned) * 12 < self._width:
                self._banned = banned.nonzero()[0]
        return self._banned


_dense_mask = lru_cache(maxsize=128)(_DenseMask)


def _blend(source: NDArray[Any], packed: NDArray[np.uint8], destination: NDArray[Any]) -> None:
    """Mask without a branch per token, at the same cost for any mask."""
    table = _CEILINGS if source.itemsize > 2 else _KEEP_BITS
    expanded = table.take(packed, axis=0, mode="wrap").ravel()[: len(source)]
    if source.itemsize > 2:
        np.fmin(source, expanded, out=destination)
        return
    # NumPy's 16-bit floats are slow, so choose between the logit's bits and those of -inf.
    fill = _BFLOAT16_NEGATIVE_INFINITY if source.dtype == np.int16 else _FLOAT16_NEGATIVE_INFINITY
    bits = np.bitwise_xor(source.view(np.int16), fill, out=destination.view(np.int16))
    bits &= expanded
    bits ^= fill
