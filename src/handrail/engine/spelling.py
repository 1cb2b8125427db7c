"""How characters are written as bytes: UTF-8, and between quotes also backslash escapes."""

from __future__ import annotations

from typing import Final, final

from librt.strings import BytesWriter
from mypy_extensions import i64

from handrail.engine.charset import ALL_CHARS, CODE_END, CharSet, char_range, chars_of

QUOTE: Final = 0x22
BACKSLASH: Final = 0x5C
MALFORMED: Final = 0xD800 << 2  # a surrogate, which no set holds
UNESCAPED: Final = ALL_CHARS.without(char_range(0, 0x1F)).without(chars_of('"\\'))
_SHORT_ESCAPES: Final = dict(zip(b'"\\/bfnrt', b'"\\/\b\f\n\r\t', strict=True))
_SHORT_SPELLINGS: Final = {code: bytes([BACKSLASH, letter]) for letter, code in _SHORT_ESCAPES.items()}
_HEX: Final = b"0123456789ABCDEFabcdef"
_CONTINUATIONS: Final = bytes(range(0x80, 0xC0))


def is_plain_in_quotes(code: i64) -> bool:
    """Whether it is ASCII and stands for itself between quotes."""
    return 0x20 <= code < 0x80 and code != QUOTE and code != BACKSLASH


def lead_byte(code: i64) -> i64:
    if code < 0x800:
        return code if code < 0x80 else 0xC0 | code >> 6
    return 0xE0 | code >> 12 if code < 0x10000 else 0xF0 | code >> 18


def spell(text: str, is_quoted: bool) -> bytes:
    if not is_quoted or (text.isprintable() and '"' not in text and "\\" not in text):
        return text.encode()
    return b"".join(
        [
            char.encode()
            if UNESCAPED.has(ord(char))
            else _SHORT_SPELLINGS.get(ord(char), b"\\u%04x" % ord(char))
            for char in text
        ]
    )


def widest_spelling(members: CharSet, is_quoted: bool) -> int:
    """The most bytes that `spell` gives one of these characters."""
    if is_quoted and not members.without(UNESCAPED).is_empty:
        return 6
    return 4 if members.meets(0x80, 0x10FFFF) else 1


def _astral(high_unit: int, low_unit: int) -> int:
    return 0x10000 + ((high_unit - 0xD800) << 10) + low_unit - 0xDC00


def _hex_range(digits: bytes) -> tuple[int, int]:
    return int(digits.ljust(4, b"0"), 16), int(digits.ljust(4, b"f"), 16)


def _escape_ranges(data: bytes) -> list[tuple[int, int]]:
    low, high = _hex_range(data[2:6])
    if len(data) > 6:
        first, last = _hex_range(data[8:])
        return [(_astral(low, max(first, 0xDC00)), _astral(low, min(last, 0xDFFF)))]
    pairs = (_astral(max(low, 0xD800), 0xDC00), _astral(min(high, 0xDBFF), 0xDFFF))
    return [(low, min(high, 0xD7FF)), (max(low, 0xE000), high), pairs]


def spelled_by(before: i64, byte: i64) -> i64:
    """The character under way after one more byte of UTF-8: its lowest code, times 4, plus the bytes owed."""
    owed = before & 3
    if owed == 0:
        if byte < 0xC2 or byte > 0xF4:
            return byte << 2 if byte < 0x80 else MALFORMED
        if byte < 0xE0:
            return (byte & 0x1F) << 8 | 1
        if byte < 0xF0:
            return (0x800 if byte == 0xE0 else (byte & 0xF) << 12) << 2 | 2
        return (0x10000 if byte == 0xF0 else (byte & 7) << 18) << 2 | 3
    lowest = before >> 2
    code = (lowest >> 6 * owed << 6 | byte & 0x3F) << 6 * (owed - 1)
    if byte & 0xC0 != 0x80 or code < lowest or code >= CODE_END or 0xD800 <= code < 0xE000:
        return MALFORMED
    return code << 2 | owed - 1


def highest_code(spelled: i64) -> i64:
    """The last character that one under way may turn out to be."""
    return spelled >> 2 | (1 << 6 * (spelled & 3)) - 1


def _utf8_ranges(data: bytes) -> list[tuple[int, int]]:
    spelled: i64 = 0
    for index in range(len(data)):
        spelled = spelled_by(spelled, data[index])
    low, high = int(spelled >> 2), int(highest_code(spelled))
    return [(low, min(high, 0xD7FF if low <= 0xD800 else CODE_END - 1))]


@final
class Prefix:
    """The first bytes of one character, and the inclusive `ranges` of those it may turn out to be.

    Prefixes with the same `shape` can be completed by just the same bytes.
    """

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.is_escape = data[0] == BACKSLASH
        ranges = _escape_ranges(data) if self.is_escape else _utf8_ranges(data)
        self.ranges = [(low, high) for low, high in ranges if low <= high]
        self._lowest: i64 = self.ranges[0][0] if self.ranges else 0
        self.sample = max(self.ranges[0][0], min(self.ranges[0][1], 0x78)) if self.ranges else 0
        self.next_bytes = _CONTINUATIONS
        if self.is_escape:
            self.next_bytes = {1: bytes(_SHORT_ESCAPES) + b"u", 6: b"\\", 7: b"u"}.get(len(data), _HEX)
        size = sum([high - low + 1 for low, high in self.ranges])
        is_irregular = len(data) == 1 and data[0] in b"\xe0\xed\xf0\xf4"
        self.shape = (size << 8 | (data[0] if is_irregular else len(data))) << 1 | self.is_escape
        self.number = int.from_bytes(data)
        self._is_last = size == (16 if self.is_escape else 64)
        self._children: dict[int, Prefix] = {}

    def completed_by(self, byte: i64) -> i64:
        """The character that this byte completes, or -1."""
        if not self.is_escape:
            return self._lowest + byte - 0x80 if self._is_last and 0x80 <= byte < 0xC0 else -1
        if len(self.data) == 1:
            return _SHORT_ESCAPES.get(byte, -1)
        return self._lowest + int(chr(byte), 16) if self._is_last and int(byte) in _HEX else -1

    def extended_by(self, byte: int) -> Prefix | None:
        child = self._children.get(byte)
        if child is None:
            if byte not in self.next_bytes:
                return None
            child = Prefix(self.data + bytes([byte]))
            if len(self.data) <= 3:  # longer ones are too many to keep
                self._children[byte] = child
        return child if child.ranges else None

    def rest_of(self, code: int) -> bytes:
        """The remaining bytes of one of this prefix's characters."""
        if not self.is_escape:
            return chr(code).encode()[len(self.data) :]
        if len(self.data) == 1 and code in _SHORT_SPELLINGS:
            return _SHORT_SPELLINGS[code][1:]
        units = chr(code).encode("utf-16-be").hex(" ", 2).split()
        return "".join(["\\u" + unit for unit in units]).encode()[len(self.data) :]


_FIRST: Final = [
    Prefix(bytes([byte])) if byte == BACKSLASH or 0xC2 <= byte <= 0xF4 else None for byte in range(256)
]


def first_prefix(byte: i64) -> Prefix | None:
    return _FIRST[byte]


def lead_bytes(members: CharSet) -> bytes:
    """The bytes that these characters begin with in UTF-8, in order."""
    found, bounds = BytesWriter(), members.bounds
    last: i64 = -1
    for index in range(0, len(bounds), 2):
        for byte in range(lead_byte(i64(bounds[index])), lead_byte(i64(bounds[index + 1]) - 1) + 1):
            if byte > last and not 0x80 <= byte < 0xC2:
                found.append(byte)
                last = byte
    return found.getvalue()
