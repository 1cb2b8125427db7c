"""Unicode classes and letter case, read from the standard library and the `regex` package on first use."""

import re
from functools import cache, lru_cache
from typing import Any, Final

import numpy as np

from handrail.engine.charset import CODE_END, CharSet, char_ranges
from handrail.engine.work import spend

_LAST_CASED_PLANE_END: Final = 0x20000


def _text_of(codes: Any) -> str:
    text: str = np.asarray(codes, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    return text


def _matching(runs: Any) -> CharSet:
    """Past plane 3, all but the start of plane 14 is unassigned or private, so samples stand for it."""
    samples = [plane << 16 | offset for plane in range(4, 17) for offset in (0, 0xFFFE)] + list(
        range(0xE0001, 0xE1001)
    )
    codes = np.concatenate([np.arange(0x40000), sorted(samples), [CODE_END]])
    spans = [match.span() for match in runs.finditer(_text_of(codes[:-1]))]
    return char_ranges([(int(codes[start]), int(codes[stop]) - 1) for start, stop in spans])


@cache
def python_class(letter: str) -> CharSet:
    """What `\\d`, `\\s` or `\\w` matches in Python."""
    return _matching(re.compile(f"\\{letter}+"))


@lru_cache(maxsize=512)  # a name has endless spellings
def property_class(name: str) -> CharSet:
    """What `\\p{name}` matches. An unknown name is a `ValueError`."""
    import regex

    spend(2_000_000)
    try:
        return _matching(regex.compile(f"\\p{{{name}}}+"))
    except regex.error as error:
        raise ValueError(name) from error


def fold(code: int) -> int:
    """The one character that stands for all the cases of this one."""
    if code < 0x80:
        return code + 32 if 0x41 <= code <= 0x5A else code
    upper = chr(code).upper()
    return ord((upper if len(upper) == 1 else chr(code)).lower()[0])


@cache
def case_families() -> dict[int, list[int]]:
    """Each folded character that has other cases, with all of them."""
    families: dict[int, list[int]] = {}
    text = _text_of(np.arange(_LAST_CASED_PLANE_END))
    for start in range(0, len(text), 64):
        block = text[start : start + 64]
        if block.lower() != block or block.upper() != block:
            for code in range(start, start + 64):
                folded = fold(code)
                if folded != code:
                    families.setdefault(folded, [folded]).append(code)
    return families


@lru_cache(maxsize=512)
def _other_cases(members: CharSet) -> list[int]:
    spend(200_000)
    return [code for family in case_families().values() if any(map(members.has, family)) for code in family]


def in_any_case(members: CharSet) -> CharSet:
    added = case_families().get(fold(members.first()), []) if members.size == 1 else _other_cases(members)
    return members.union(char_ranges([(code, code) for code in added]))
