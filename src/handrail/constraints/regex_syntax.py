"""Reads regular expressions, in Python's syntax and in ECMA-262's."""

from __future__ import annotations

import re
import unicodedata
from typing import Final, NoReturn, final

from handrail.engine.assertions import AT_END, AT_START, ahead, behind, containing, whole_match
from handrail.engine.cache import charge, shared
from handrail.engine.charset import (
    ALL_CHARS,
    ASCII,
    NO_CHARS,
    CharSet,
    char_range,
    char_ranges,
    chars_of,
    one_char,
)
from handrail.engine.expression import EMPTY, UNBOUNDED, Expression
from handrail.engine.laziness import LAZY
from handrail.engine.operators import ANYTHING, Chars, chars, concat, either, optional, repeat, sequence
from handrail.engine.unicode import in_any_case, property_class, python_class
from handrail.engine.words import any_of
from handrail.engine.work import spend
from handrail.errors import ConstraintError, LimitError
from handrail.limits import PATTERN_NESTING, REPEAT_COUNT, SOURCE_CHARACTERS

_ATOM_WORK: Final = 300
_NEWLINE: Final = one_char(0x0A)
_ECMA_NEWLINES: Final = chars_of("\n\r\u2028\u2029")
_ECMA_SPACES: Final = (
    chars_of("\t\v\f\ufeff \xa0\u1680\u202f\u205f\u3000")
    .union(char_range(0x2000, 0x200A))
    .union(_ECMA_NEWLINES)
)
_ASCII_CLASSES: Final = {
    "d": char_range(0x30, 0x39),
    "s": chars_of(" \t\n\r\f\v"),
    "w": char_ranges([(0x30, 0x39), (0x41, 0x5A), (0x5F, 0x5F), (0x61, 0x7A)]),
}
_CONTROLS: Final = {"a": 7, "f": 12, "n": 10, "r": 13, "t": 9, "v": 11}
_HEX_WIDTHS: Final = {"x": 2, "u": 4, "U": 8}
_PLAIN: Final = re.compile(r"(?:(?:[^\\^$.|?*+()\[{]|\\[^0-9A-Za-z])(?![?*+{]|\(\?\#))++")
_ESCAPED: Final = re.compile(r"(?s)\\(.)")
_COUNT: Final = re.compile(r"\{([0-9]*)(,?)([0-9]*)\}")
_FLAGS: Final = re.compile(r"([aimsux]*)(?:-([imsx]+))?([:)])")
_NAME: Final = re.compile(r"P?<(?![=!])[^>]+>")
_BRACED: Final = re.compile(r"\{([\w =&.-]+)\}")
_HEX: Final = re.compile(r"[0-9a-fA-F]+")
_OCTAL: Final = re.compile(r"0[0-7]{0,2}|[0-3][0-7]{2}")
_CLASS_OCTAL: Final = re.compile(r"[0-3][0-7]{0,2}|[4-7][0-7]?")
_LOW_SURROGATE: Final = re.compile(r"\\u([dD][c-fC-F][0-9a-fA-F]{2})")


@final
class RegexReader:
    """`read` gives a syntax tree that may hold assertions; see `engine.assertions`."""

    def __init__(
        self, pattern: str, flags: str = "", is_ecma: bool = False, marks_lazy: bool = False
    ) -> None:
        self.pattern = pattern
        self.flags = flags
        self.is_ecma = is_ecma
        self.marks_lazy = marks_lazy
        self._at = 0
        self._after_flags = 0

    def read(self) -> Expression:
        if len(self.pattern) > SOURCE_CHARACTERS:
            raise LimitError(f"the regex has over {SOURCE_CHARACTERS:,} characters (SOURCE_CHARACTERS)")
        expression = self._alternatives(0)
        if self._at < len(self.pattern):
            self._fail("unbalanced ')'", self._at)
        return expression

    def _fail(self, problem: str, at: int) -> NoReturn:
        shown = self.pattern if len(self.pattern) <= 80 else self.pattern[:77] + "..."
        raise ConstraintError(f"{problem} at position {at} of the regex {shown!r}")

    def _peek(self) -> str:
        return self.pattern[self._at] if self._at < len(self.pattern) else ""

    def _take(self, text: str) -> bool:
        if self._peek() != text[0] or (len(text) > 1 and not self.pattern.startswith(text, self._at)):
            return False
        self._at += len(text)
        return True

    def _match(self, syntax: re.Pattern[str]) -> re.Match[str] | None:
        match = syntax.match(self.pattern, self._at)
        if match is not None:
            self._at = match.end()
        return match

    def _skip_comments(self) -> None:
        while True:
            char = self._peek()
            if char == "(" and self._take("(?#"):
                end = self.pattern.find(")", self._at)
                if end < 0:
                    self._fail("unterminated comment", self._at - 3)
                self._at = end + 1
            elif not self.flags or "x" not in self.flags or not char or char not in "# \t\n\r\f\v":
                return
            else:
                self._at = (
                    (self.pattern.find("\n", self._at) + 1 or len(self.pattern))
                    if char == "#"
                    else self._at + 1
                )

    def _alternatives(self, depth: int) -> Expression:
        if depth > PATTERN_NESTING:
            raise LimitError(f"the regex nests over {PATTERN_NESTING} groups (PATTERN_NESTING)")
        options: list[Expression] = []
        words: list[str] = []
        parts: list[Expression] = []
        while True:
            self._skip_comments()
            text = self._plain_text()
            char = self._peek()
            is_last = not char or char == "|" or char == ")"
            if is_last and text and not parts:
                words.append(text)
            else:
                if text:
                    parts.append(any_of([text]))
                    continue
                if not is_last:
                    spend(_ATOM_WORK)
                    parts.append(self._repeated(self._atom(depth)))
                    continue
                options.append(sequence(parts))
            if not self._take("|"):
                return either(options + [any_of(words)] if words else options)
            parts = []

    def _plain_text(self) -> str:
        """The characters here that stand for themselves, with no quantifier after them."""
        if self._peek() in "([.^$|)" or (self.flags and ("i" in self.flags or "x" in self.flags)):
            return ""
        spend(2 * _ATOM_WORK)
        match = self._match(_PLAIN)
        text: str = "" if match is None else match[0]
        return _ESCAPED.sub(r"\1", text) if "\\" in text else text

    def _count(self) -> tuple[int, int]:
        """The bounds of the quantifier here, or (-1, -1) if there is none."""
        self._skip_comments()
        char, start = self._peek(), self._at
        if char == "*" or char == "+" or char == "?":
            self._at += 1
            return (1 if char == "+" else 0), (1 if char == "?" else UNBOUNDED)
        match = self._match(_COUNT) if char == "{" else None
        if match is None or not (match[1] or (match[2] and not self.is_ecma)):
            self._at = start
            return -1, -1
        if any(len(digits) > 20 or int(digits or 0) > REPEAT_COUNT for digits in (match[1], match[3])):
            raise LimitError(f"the repeat at position {start} counts past {REPEAT_COUNT:,} (REPEAT_COUNT)")
        low = int(match[1] or 0)
        high = int(match[3]) if match[3] else UNBOUNDED if match[2] else low
        if low > high:
            self._fail("a repeat's minimum is above its maximum", start)
        return low, high

    def _repeated(self, atom: Expression) -> Expression:
        low, high = self._count()
        if low < 0:
            return atom
        if self._peek() == "+":
            self._fail("possessive repeats are not supported", self._at)
        if self._take("?") and self.marks_lazy:
            return concat(LAZY, repeat(atom, low, high))
        return repeat(atom, low, high)

    def _atom(self, depth: int) -> Expression:
        start = self._at
        if self._count()[0] >= 0:
            self._fail("nothing to repeat", start)
        char = self.pattern[start]
        self._at += 1
        newlines = _ECMA_NEWLINES if self.is_ecma else _NEWLINE
        if char == "(":
            return self._group(depth, start)
        if char == "[":
            return chars(self._class(start))
        if char == ".":
            return chars(ALL_CHARS if "s" in self.flags else newlines.complement())
        if char == "^":
            return behind(newlines, True) if "m" in self.flags else AT_START
        if char == "$":
            if "m" in self.flags:
                return ahead(optional(concat(chars(newlines), ANYTHING)))
            return AT_END if self.is_ecma else ahead(optional(chars(newlines)))
        if char != "\\":
            return chars(self._cased(one_char(ord(char))))
        letter = self._peek()
        if letter and letter in "AZzbB":
            self._at += 1
            return self._boundary(letter == "b") if letter in "bB" else AT_START if letter == "A" else AT_END
        members = self._shorthand()
        return chars(self._cased(one_char(self._escaped(False))) if members is None else members)

    def _cased(self, members: CharSet) -> CharSet:
        if not self.flags or "i" not in self.flags:
            return members
        if "a" in self.flags:
            return members.union(in_any_case(members.intersect(ASCII)).intersect(ASCII))
        return in_any_case(members)

    def _boundary(self, is_wanted: bool) -> Expression:
        word = self._named_class("w")
        before_word = concat(chars(word), ANYTHING)
        after_word = concat(behind(word, False), ahead(before_word, is_wanted))
        return either(
            [after_word, concat(behind(word.complement(), True), ahead(before_word, not is_wanted))]
        )

    def _group(self, depth: int, start: int) -> Expression:
        outer_flags = self.flags
        kind = ""
        if self._take("?"):
            kind = next((mark for mark in (":", "=", "!", "<=", "<!") if self._take(mark)), "")
            if not kind and self._match(_NAME) is None:
                match = self._match(_FLAGS)
                if match is None or not (match[1] or match[2]):
                    is_reference = self.pattern.startswith(("P=", "("), self._at)
                    self._fail(
                        "backreferences are not supported" if is_reference else "unsupported group", start
                    )
                dropped = (match[2] or "") + ("a" if "u" in match[1] else "")
                self.flags = "".join(set(self.flags + match[1]) - set(dropped))
                if match[3] == ")":
                    if match[2] or self.pattern[self._after_flags : start].strip("^"):
                        self._fail("global flags must come first", start)
                    self._after_flags = self._at
                    return EMPTY
        inner = self._alternatives(depth + 1)
        self.flags = outer_flags
        if not self._take(")"):
            self._fail("unclosed '('", start)
        if kind == "=" or kind == "!":
            return ahead(concat(inner, ANYTHING), kind == "!")
        if kind == "<=" or kind == "<!":
            if not isinstance(inner, Chars):
                self._fail("a lookbehind must match exactly one character", start)
            return (
                behind(inner.alphabet, False) if kind == "<=" else behind(inner.alphabet.complement(), True)
            )
        return inner

    def _class(self, start: int) -> CharSet:
        is_negated = self._take("^")
        first = self._at
        ranges: list[tuple[int, int]] = []
        named = NO_CHARS
        while (self._at == first and not self.is_ecma) or not self._take("]"):
            spend(_ATOM_WORK)
            at = self._at
            low, members = self._class_member(start)
            if members is not None:
                named = named.union(members)
                continue
            high = low
            if self._peek() == "-" and not self.pattern.startswith("-]", self._at):
                self._at += 1
                high, members = self._class_member(start)
                if members is not None and self.is_ecma:  # browsers read the hyphen of [a-\d] as itself
                    named, high = named.union(members).union(one_char(0x2D)), low
                if high < low:
                    self._fail("bad character range", at)
            ranges.append((low, high))
        found = self._cased(char_ranges(ranges)).union(named)
        return found.complement() if is_negated else found

    def _class_member(self, start: int) -> tuple[int, CharSet | None]:
        char = self._peek()
        if not char:
            self._fail("unclosed '['", start)
        self._at += 1
        if char != "\\":
            return ord(char), None
        members = self._shorthand()
        return (self._escaped(True), None) if members is None else (-1, members)

    def _named_class(self, letter: str) -> CharSet:
        if self.is_ecma and letter == "s":
            return _ECMA_SPACES
        return _ASCII_CLASSES[letter] if self.is_ecma or "a" in self.flags else python_class(letter)

    def _shorthand(self) -> CharSet | None:
        """The class that the escape here names, if it names one."""
        letter, start = self._peek(), self._at - 1
        if not letter or letter not in "dswpDSWP":
            return None
        self._at += 1
        if letter in "pP":
            match = self._match(_BRACED)
            try:
                members = self._cased(property_class(match[1] if match else self._peek()))
            except ValueError:
                self._fail("unknown Unicode property", start)
            self._at += 0 if match else 1
        else:
            members = self._named_class(letter.lower())
        return members if letter.islower() else members.complement()

    def _escaped(self, in_class: bool) -> int:
        """The character that the escape here stands for."""
        letter, start = self._peek(), self._at - 1
        if not letter:
            self._fail("a backslash ends the pattern", start)
        if letter in "0123456789":
            match = self._match(_CLASS_OCTAL if in_class else _OCTAL)
            if match is None:
                self._fail("bad escape" if in_class else "backreferences are not supported", start)
            return int(match[0], 8)
        self._at += 1
        if letter in _CONTROLS or letter == "b":
            return _CONTROLS.get(letter, 8)
        if letter in _HEX_WIDTHS:
            return self._hex(letter, start)
        if letter == "c" and self.is_ecma and self._peek().isalpha() and self._peek().isascii():
            self._at += 1
            return ord(self.pattern[self._at - 1]) % 32
        if letter == "N" and (name := self._match(_BRACED)) is not None:
            try:
                return ord(unicodedata.lookup(name[1]))
            except (KeyError, TypeError):
                self._fail("unknown character name", start)
        if letter.isascii() and letter.isalpha():
            self._fail(
                "backreferences are not supported" if letter == "k" else f"bad escape \\{letter}", start
            )
        return ord(letter)

    def _hex(self, letter: str, start: int) -> int:
        braced = self._match(_BRACED) if letter == "u" and self.is_ecma else None
        if braced is None:
            self._at += _HEX_WIDTHS[letter]
        digits = self.pattern[start + 2 : self._at] if braced is None else braced[1]
        if self._at > len(self.pattern) or not _HEX.fullmatch(digits) or int(digits, 16) > 0x10FFFF:
            self._fail(f"bad escape \\{letter}", start)
        code = int(digits, 16)
        if self.is_ecma and 0xD800 <= code < 0xDC00 and (low := self._match(_LOW_SURROGATE)) is not None:
            return 0x10000 + ((code - 0xD800) << 10) + int(low[1], 16) - 0xDC00
        return code


_SEARCHES: Final[dict[str, Expression]] = shared({})


def parse_regex(pattern: str, flags: str = "") -> Expression:
    """The texts that a pattern in Python's syntax matches whole."""
    return whole_match(RegexReader(pattern, flags).read())


def parse_ecma_search(pattern: str) -> Expression:
    """The texts in which an ECMA-262 pattern finds a match."""
    found = _SEARCHES.get(pattern)
    if found is None:
        found = containing(RegexReader(pattern, "", True).read())
        charge(100 + len(pattern))
        _SEARCHES[pattern] = found
    return found
