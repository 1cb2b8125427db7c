"""Sets of strings."""

from __future__ import annotations

from typing import Any, Final, final

from mypy_extensions import mypyc_attr

from handrail.constraints.regex_syntax import parse_ecma_search
from handrail.constraints.schema.formats import is_format, possibly_valid, surely_valid
from handrail.engine.expression import NOTHING, UNBOUNDED, Expression
from handrail.engine.operators import ANYTHING, both, either, negate, sized
from handrail.engine.words import is_text, one_of
from handrail.engine.work import spend


@final
@mypyc_attr(acyclic=True)
class Strings:
    """A regular language, kept as sorted `words` while it is a list.

    Where validators disagree, `possible` also holds the strings in doubt. They are in neither the set
    nor its complement.
    """

    def __init__(self, sure: Expression | None, words: list[str] | None, possible: Expression | None) -> None:
        self._sure = sure
        self.words = words
        self._possible = possible

    def sure(self) -> Expression:
        if self._sure is None:
            self._sure = one_of(self.words or [])
        return self._sure

    def possible(self) -> Expression:
        return self._possible or self.sure()

    def has_doubt(self) -> bool:
        return self._possible is not None

    def is_empty(self) -> bool:
        """True only if no validator finds a string in it."""
        if self.words is not None and self._possible is None:
            return not self.words
        return not self.possible().is_live()

    def has(self, text: str) -> bool:
        return text in self.words if self.words is not None else self.sure().matches(text)

    def intersect(self, other: Strings) -> Strings:
        if self is EVERY_STRING or other is NO_STRING or self is other:
            return other
        if other is EVERY_STRING or self is NO_STRING:
            return self
        spend(15 * (len(self.words or []) + len(other.words or [])))
        possible = (
            both([self.possible(), other.possible()]) if self.has_doubt() or other.has_doubt() else None
        )
        if self.words is not None and other.words is not None:
            shared = set(other.words)
            return Strings(None, [word for word in self.words if word in shared], possible)
        if self.words is not None or other.words is not None:
            listed, language = (self, other) if self.words is not None else (other, self)
            return Strings(None, [word for word in listed.words or [] if language.has(word)], possible)
        return Strings(both([self.sure(), other.sure()]), None, possible)

    def without(self, other: Strings) -> Strings:
        if self is NO_STRING or other is EVERY_STRING:
            return NO_STRING
        if other is NO_STRING:
            return self
        if self.words is not None and other.words is not None and not (self.has_doubt() or other.has_doubt()):
            spend(15 * (len(self.words) + len(other.words)))
            removed = set(other.words)
            return Strings(None, [word for word in self.words if word not in removed], None)
        outside = Strings(negate(other.possible()), None, negate(other.sure()) if other.has_doubt() else None)
        return self.intersect(outside)


EVERY_STRING: Final = Strings(ANYTHING, None, None)
NO_STRING: Final = Strings(NOTHING, [], None)


def listed_strings(words: list[str]) -> Strings:
    return Strings(None, sorted({word for word in words if is_text(word)}), None) if words else NO_STRING


def unite_strings(sets: list[Strings]) -> Strings:
    sets = [strings for strings in sets if strings is not NO_STRING]
    if len(sets) <= 1 or EVERY_STRING in sets:
        return EVERY_STRING if len(sets) > 1 else sets[0] if sets else NO_STRING
    words = [word for strings in sets for word in strings.words or []]
    spend(50 * len(words))
    others = [strings.sure() for strings in sets if strings.words is None]
    has_doubt = any(strings.has_doubt() for strings in sets)
    possible = either([strings.possible() for strings in sets]) if has_doubt else None
    if others:
        return Strings(either(others + [one_of(words)]), None, possible)
    return Strings(None, sorted(set(words)), possible)


def read_strings(keywords: dict[str, Any]) -> Strings:
    language = parse_ecma_search(keywords["pattern"]) if "pattern" in keywords else ANYTHING
    language = sized(language, keywords.get("minLength", 0), keywords.get("maxLength", UNBOUNDED))
    name: str = keywords.get("format", "")
    if name and is_format(name):
        sure, possible = both([language, surely_valid(name)]), both([language, possibly_valid(name)])
        return Strings(sure, None, None if possible is sure else possible)
    return EVERY_STRING if language is ANYTHING else Strings(language, None, None)
