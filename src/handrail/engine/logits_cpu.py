"""Mask logits in main memory, a row at a time so that every temporary stays in the processor's cache.

Most masks ban few tokens or allow few. Those few are listed, and other masks are blended in.
NumPy has no bfloat16, so such logits arrive here as their bits, in int16.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from handrail.engine.logits_listing import Lister

_BFLOAT16_NEGATIVE_INFINITY = int(np.float32(-np.inf).view(np.int32)) >> 16
_FLOAT16_NEGATIVE_INFINITY = int(np.float16(-np.inf).view(np.int16))

# Row b of each table stands for the eight tokens that a mask byte b covers.
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_KEEP_BITS = -_BITS.astype(np.int16)
# fmin ignores a NaN, so it keeps an allowed logit and replaces a banned one, whatever they are.
_CEILINGS = np.where(_BITS, np.nan, -np.inf).astype(np.float32)


def mask(logits: NDArray[Any], words: NDArray[np.int32], target: NDArray[Any]) -> None:
    """Write the masked logits to `target`, which may be `logits` itself."""
    fill = np.array(_negative_infinity(logits), logits.dtype)
    width = min(logits.shape[1], words.shape[1] * 32)
    if width < logits.shape[1]:
        target[:, width:] = fill
    if not words.size or (target is logits and words.view(np.uint32).min() == 0xFFFF_FFFF):
        return
    words = words[:, : (width + 31) >> 5]
    lister = Lister(width)
    # Rows at like places, such as inside a string, ban nearly the same tokens. Those are listed once.
    union = np.bitwise_or.reduce(words)
    shared = lister.list_differences(union, -1, 0)
    if shared < 0:
        union[:], shared = -1, 0
    packed_union = union.tobytes()
    for row, (destination, row_words) in enumerate(zip(target, words, strict=True)):
        is_union = row_words.tobytes() == packed_union
        end = shared if is_union else lister.list_differences(row_words, union, shared)
        if end >= 0:
            if target is not logits:
                destination[:width] = logits[row, :width]
            destination[lister.tokens[:end]] = fill
        elif (end := lister.list_differences(row_words, 0, shared)) >= 0:
            allowed = lister.tokens[shared:end]
            kept = logits[row][allowed]
            destination.fill(fill)
            destination[allowed] = kept
        else:
            _blend(logits[row, :width], row_words.view(np.uint8), destination[:width])


def dead_ends(logits: NDArray[Any], words: NDArray[np.int32]) -> list[int]:
    """Return the rows that have no allowed logit above -inf. The first allowed token nearly always tells."""
    fill, width = _negative_infinity(logits), logits.shape[1]
    dead_rows = []
    for row, first_word in enumerate(words[:, 0].tolist()):
        index = 0 if first_word else int((words[row] != 0).argmax())
        word = first_word or words.item(row, index)
        first = index * 32 + (word & -word).bit_length() - 1
        if word and first < width and logits.item(row, first) != fill:
            continue
        allowed = np.unpackbits(words[row].view(np.uint8), count=width, bitorder="little")
        if not (allowed & (logits[row] != fill)).any():
            dead_rows.append(row)
    return dead_rows


def _negative_infinity(logits: NDArray[Any]) -> float:
    return _BFLOAT16_NEGATIVE_INFINITY if logits.dtype == np.int16 else -np.inf


def _blend(source: NDArray[Any], packed: NDArray[np.uint8], destination: NDArray[Any]) -> None:
    """Mask without a branch per token, at the same cost for any mask."""
    table = _CEILINGS if source.itemsize > 2 else _KEEP_BITS
    expanded = table.take(packed, axis=0, mode="clip").ravel()[: len(source)]
    if source.itemsize > 2:
        np.fmin(source, expanded, out=destination)
        return
    # NumPy's 16-bit floats are slow, so choose between the logit's bits and those of -inf.
    fill = _BFLOAT16_NEGATIVE_INFINITY if source.dtype == np.int16 else _FLOAT16_NEGATIVE_INFINITY
    bits = np.bitwise_xor(source.view(np.int16), fill, out=destination.view(np.int16))
    bits &= expanded
    bits ^= fill
