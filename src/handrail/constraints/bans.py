"""Bans on text, however it is tokenised, and on token ids."""

from __future__ import annotations

import operator
import re
from collections.abc import Iterable
from functools import cached_property
from typing import Literal

from handrail.constraints.base import Constraint, Span, strings
from handrail.constraints.regex_syntax import RegexReader
from handrail.constraints.regular import pattern_and_flags
from handrail.engine.assertions import containing
from handrail.engine.expression import NOTHING, Expression
from handrail.engine.filters import filtered
from handrail.engine.operators import ANYTHING, either, negate
from handrail.engine.phrases import PREFIX, SUBSTRING, WORD, Phrases
from handrail.engine.search import Search, phrase_search, regex_search
from handrail.errors import ConstraintError, LimitError
from handrail.limits import SOURCE_CHARACTERS

Match = Literal["word", "prefix", "substring"]


class Ban(Constraint):
    def __init__(
        self,
        phrases: list[str],
        tokens: list[int],
        patterns: list[str | re.Pattern[str]],
        match: Match,
        case_sensitive: bool,
    ) -> None:
        super().__init__(
            ban, phrases, tokens=tokens, patterns=patterns, match=match, case_sensitive=case_sensitive
        )
        self._banned_ids = frozenset(tokens)
        self._phrases = Phrases(phrases, match, case_sensitive) if phrases else None
        flags = 0 if case_sensitive else re.IGNORECASE
        self._pattern = either(
            [RegexReader(*pattern_and_flags(pattern, flags)).read() for pattern in patterns]
        )
        self._unmatched = negate(containing(self._pattern))
        if not self._unmatched.accepting:
            raise ConstraintError("a banned pattern matches the empty text")

    def _language(self, specials: frozenset[str] | None) -> Expression:
        return (
            self._unmatched
            if self._phrases is None
            else filtered(self._unmatched, self._phrases.start(), None)
        )

    def restrict(self, language: Expression) -> Expression:
        """The matches of `language` that break no ban on text."""
        clean = self._language(None)
        return language if clean is ANYTHING else filtered(language, clean, None)

    @property
    def bans(self) -> tuple[Ban, ...]:
        return (self,)

    def find(self, text: str) -> list[Span]:
        """The spans of banned text, in order, taking the text as ended."""
        return sorted(span for search in self._searches for span in search.find(text))

    @cached_property
    def _searches(self) -> list[Search]:
        searches = [] if self._phrases is None else [phrase_search(self._phrases)]
        return searches if self._pattern is NOTHING else [*searches, regex_search(self._pattern)]


def ban(
    phrases: Iterable[str] | str = (),
    tokens: Iterable[int] = (),
    patterns: Iterable[str | re.Pattern[str]] | str | re.Pattern[str] = (),
    match: Match = "word",
    case_sensitive: bool = False,
) -> Ban:
    """Any text without these phrases, token ids or regex matches. Apply it to another constraint with `&`.

    A phrase counts as a whole word; `match="prefix"` also bans longer words that begin with it, and
    `match="substring"` bans it anywhere.
    """
    words = strings(phrases, "the phrases")
    if not all(words):
        raise ConstraintError("a banned phrase cannot be empty")
    if sum(map(len, words)) > SOURCE_CHARACTERS:
        raise LimitError(f"the phrases have over {SOURCE_CHARACTERS:,} characters (SOURCE_CHARACTERS)")
    if match not in (WORD, PREFIX, SUBSTRING):
        raise ConstraintError(f"match must be 'word', 'prefix' or 'substring', not {match!r}")
    try:
        ids = [operator.index(token) for token in tokens]
    except TypeError:
        raise ConstraintError("tokens must be a list of token ids") from None
    regexes = [patterns] if isinstance(patterns, str | re.Pattern) else list(patterns)
    return Ban(words, ids, regexes, match, case_sensitive)
