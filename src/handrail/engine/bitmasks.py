"""Sets of tokens as packed bits: token `t` is bit `t & 31` of word `t >> 5`."""

from __future__ import annotations

from typing import Any, Final, final

import numpy as np
from librt.vecs import append, extend, vec
from mypy_extensions import i32, i64

from handrail.engine.groups import ASCII_GROUP_COUNT, GROUP

NO_TOKENS: Final = vec[i32]()
_BIT: Final = vec[i32]([1 << bit for bit in range(31)] + [-(1 << 31)])
_FEW: Final = 32  # values that sort quicker than NumPy starts
_GROUP_SETS_KEPT: Final = 64


def zeros(word_count: int) -> vec[i32]:
    return vec[i32]([0] * word_count)


def has_token(mask: vec[i32], token: i64) -> bool:
    return mask[token >> 5] & _BIT[token & 31] != 0


def set_token(mask: vec[i32], token: i64) -> None:
    mask[token >> 5] |= _BIT[token & 31]


def clear_token(mask: vec[i32], token: i64) -> None:
    mask[token >> 5] &= ~_BIT[token & 31]


def set_tokens(mask: vec[i32], tokens: vec[i32]) -> None:
    bits = _BIT
    for token in tokens:
        mask[i64(token) >> 5] |= bits[i64(token) & 31]


def set_ranks(mask: vec[i32], ids: vec[i32], ranks: vec[i32]) -> None:
    """Set the tokens in these ranges of `ids`, given as starts and stops."""
    bits = _BIT
    for at in range(0, len(ranks), 2):
        for rank in range(i64(ranks[at]), i64(ranks[at + 1])):
            token = i64(ids[rank])
            mask[token >> 5] |= bits[token & 31]


def add_mask(mask: vec[i32], other: vec[i32]) -> None:
    for index in range(len(other)):
        mask[index] |= other[index]


def is_blank(mask: vec[i32]) -> bool:
    for word in mask:  # noqa: SIM110 - a plain loop compiles to native code
        if word != 0:
            return False
    return True


def tokens_in(mask: vec[i32]) -> vec[i32]:
    tokens = vec[i32]()
    for index in range(len(mask)):
        if mask[index] != 0:
            for token in range(index * 32, index * 32 + 32):
                if has_token(mask, token):
                    tokens = append(tokens, i32(token))
    return tokens


def as_array(values: object, dtype: object = np.int32) -> Any:
    return np.frombuffer(values, dtype)  # type: ignore[call-overload]


def copy_of(mask: vec[i32]) -> vec[i32]:
    return extend(vec[i32](capacity=len(mask)), mask)  # several times faster than a slice


def sorted_distinct(values: vec[i64]) -> vec[i64]:
    ordered = (
        vec[i64](sorted(values)) if len(values) < _FEW else vec[i64](np.sort(as_array(values, np.int64)))
    )
    distinct = vec[i64](capacity=len(values))
    for value in ordered:
        if len(distinct) == 0 or value != distinct[-1]:
            distinct = append(distinct, value)
    return distinct


def intersection(first: vec[i32], second: vec[i32]) -> vec[i32]:
    return vec[i32](as_array(first) & as_array(second))


def difference(first: vec[i32], second: vec[i32]) -> vec[i32]:
    return vec[i32](as_array(first) & ~as_array(second))


@final
class TokenClasses:
    """Tokens by the ASCII groups they hold and by length, to give `[a-z]{1,12}` without a walk."""

    def __init__(self, spellings: list[bytes]) -> None:
        padding = (0, -len(spellings) % 32)
        groups, lengths, spaces = vec[i64](), vec[i32](), vec[i32]()
        for data in spellings:
            held: i64 = 0
            length: i32 = 0
            last_space: i32 = -1
            for index in range(i64(len(data))):
                byte: i64 = data[index]
                held |= GROUP[byte]
                if byte & 0xC0 != 0x80:
                    length += 1
                if byte == 0x20:
                    last_space = i32(index)
            groups, lengths, spaces = (
                append(groups, held),
                append(lengths, length),
                append(spaces, last_space),
            )
        held_groups = np.pad(as_array(groups, np.int64), padding)
        self._longest = int(as_array(lengths).max())
        self._lengths = np.pad(as_array(lengths), padding).astype(np.min_scalar_type(self._longest))
        self._holding = [_pack(held_groups & (1 << bit) != 0) for bit in range(ASCII_GROUP_COUNT)]
        self._up_to: dict[int, Any] = {}
        self._within: dict[int, Any] = {}
        is_spaced = np.pad(as_array(spaces) == 0, padding) & (self._lengths > 1)
        self.spaced = vec[i32](_pack(is_spaced))  # a space, then text without one
        self.spelled = vec[i32](_pack(held_groups != 0))
        self.ascii_only = vec[i32](_pack((held_groups >> ASCII_GROUP_COUNT == 0) & (held_groups != 0)))

    def made_of(self, groups: int, length: int, among: vec[i32]) -> vec[i32]:
        """Those of `among` with at most `length` characters, and no ASCII outside `groups`."""
        if length not in self._up_to:
            self._up_to[length] = _pack(self._lengths <= min(length, self._longest))
        within = self._within.get(groups)
        if within is None:
            if len(self._within) >= _GROUP_SETS_KEPT:
                self._within = {}
            outside = np.zeros_like(self._holding[0])
            for bit in range(ASCII_GROUP_COUNT):
                if not groups >> bit & 1:
                    outside |= self._holding[bit]
            within = self._within[groups] = ~outside
        return vec[i32](as_array(among) & self._up_to[length] & within)


def _pack(flags: Any) -> Any:
    return np.packbits(flags, bitorder="little").view("<i4").astype(np.int32)
