"""Bytes sorted into groups few enough that a set of them fits in one machine word.

The trie keeps the groups found below each node, so a scan can take or skip a subtree with one test.
"""

from string import ascii_lowercase, ascii_uppercase, digits, punctuation
from typing import Final

from librt.vecs import vec
from mypy_extensions import i64

from handrail.engine.charset import CharSet, char_range, chars_of
from handrail.engine.spelling import lead_bytes

_CONTROLS: Final = "".join([chr(code) for code in range(32) if chr(code) not in "\t\n\r"])
_ASCII: Final = [digits, ascii_uppercase[:6], ascii_uppercase[6:], ascii_lowercase[:6], ascii_lowercase[6:]]
_ASCII.extend([_CONTROLS, *"\t\n\r \x7f", *punctuation])
_WIDE_STARTS: Final = [0x80, 0x100, 0x800, 0x2000, 0x3000, 0x4000, 0xA000, 0xF000, 0x10000, 0x110000]
_CHARS: Final = [chars_of(members) for members in _ASCII] + [
    char_range(_WIDE_STARTS[index - 1], _WIDE_STARTS[index] - 1) for index in range(1, len(_WIDE_STARTS))
]
ASCII_GROUP_COUNT: Final = len(_ASCII)
ALL_GROUPS: Final = (1 << 62) - 1
TEXT_GROUPS: Final = (1 << 61) - 1  # all but the bytes that UTF-8 never has
CONTINUATION: Final = 1 << 60
INVALID: Final = 1 << 61
WIDE_GROUPS: Final = TEXT_GROUPS >> ASCII_GROUP_COUNT << ASCII_GROUP_COUNT


def _group_of_each_byte() -> vec[i64]:
    table = vec[i64]([CONTINUATION if 0x80 <= byte < 0xC0 else INVALID for byte in range(256)])
    for group, members in enumerate(_CHARS):
        for index in range(0, len(members.bounds), 2):
            first, last = chr(int(members.bounds[index])), chr(int(members.bounds[index + 1]) - 1)
            for byte in range(first.encode()[0], last.encode()[0] + 1):
                table[byte] = 1 << group
    return table


GROUP: Final = _group_of_each_byte()


def groups_of(data: bytes) -> i64:
    groups: i64 = 0
    for index in range(len(data)):
        groups |= GROUP[data[index]]
    return groups


LETTERS: Final = groups_of(b"zZ")


def groups_touching(chars: CharSet) -> int:
    """The groups of the bytes that these characters begin with."""
    if chars.groups < 0:
        chars.groups = groups_of(lead_bytes(chars))
    return chars.groups


def groups_within(chars: CharSet) -> int:
    """The ASCII groups that lie wholly inside the set."""
    return ~groups_touching(chars.complement()) & ((1 << ASCII_GROUP_COUNT) - 1)


def ascii_in(groups: int) -> CharSet:
    return chars_of("".join([members for group, members in enumerate(_ASCII) if groups >> group & 1]))


def free_groups(chars: CharSet) -> int:
    """The groups whose bytes, in well-formed UTF-8, spell only members."""
    return TEXT_GROUPS & ~groups_touching(chars.complement())
