"""A grammar as it is written, and the parts of reading it that Lark's notation and GBNF share."""

from __future__ import annotations

import re
from typing import NoReturn, final

from mypy_extensions import mypyc_attr

from handrail.engine.expression import UNBOUNDED, Expression
from handrail.engine.words import any_of
from handrail.engine.work import spend
from handrail.errors import ConstraintError, LimitError
from handrail.limits import PATTERN_NESTING, REPEAT_COUNT, SOURCE_CHARACTERS


@mypyc_attr(acyclic=True)
class Term:
    def members(self) -> list[Term]:
        return []

    def names(self) -> list[str]:
        """The rules that it uses."""
        found: list[str] = []
        pending: list[Term] = [self]
        while pending:
            term = pending.pop()
            pending += term.members()
            if isinstance(term, Reference):
                found.append(term.name)
        return found


@final
@mypyc_attr(acyclic=True)
class Terminal(Term):
    def __init__(self, language: Expression) -> None:
        self.language = language


@final
@mypyc_attr(acyclic=True)
class Word(Term):
    """Literal text. Its language waits until it is needed, as it may be one of a long list."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._language: Expression | None = None

    def language(self) -> Expression:
        if self._language is None:
            self._language = any_of([self.text])
        return self._language


@final
@mypyc_attr(acyclic=True)
class Reference(Term):
    def __init__(self, name: str) -> None:
        self.name = name


@final
@mypyc_attr(acyclic=True)
class Series(Term):
    def __init__(self, terms: list[Term]) -> None:
        self.terms = terms

    def members(self) -> list[Term]:
        return self.terms


@final
@mypyc_attr(acyclic=True)
class Options(Term):
    def __init__(self, terms: list[Term]) -> None:
        self.terms = terms

    def members(self) -> list[Term]:
        return self.terms


@final
@mypyc_attr(acyclic=True)
class Repetition(Term):
    def __init__(self, term: Term, low: int, high: int) -> None:
        self.term = term
        self.low = low
        self.high = high

    def members(self) -> list[Term]:
        return [self.term]


@final
class Grammar:
    """`ignored` may stand between any two terminals."""

    def __init__(self, rules: dict[str, Term], start: str, ignored: list[Expression]) -> None:
        self.rules = rules
        self.start = start
        self.ignored = ignored


@final
@mypyc_attr(acyclic=True)
class Token:
    """`kind` is the name of the group that matched, or the text itself for punctuation."""

    def __init__(self, kind: str, text: str, offset: int) -> None:
        self.kind = kind
        self.text = text
        self.offset = offset


class Notation:
    """A recursive-descent reader over the tokens of `syntax`, whose groups "skip" and "mark" are special."""

    def __init__(self, source: str, syntax: re.Pattern[str]) -> None:
        if len(source) > SOURCE_CHARACTERS:
            raise LimitError(f"the grammar has over {SOURCE_CHARACTERS:,} characters (SOURCE_CHARACTERS)")
        self.source = source.removeprefix("\ufeff")
        self.tokens: list[Token] = []
        self.at = 0
        self.uses: dict[str, Token] = {}
        for match in syntax.finditer(self.source):
            spend(300)
            kind: str = match.lastgroup or ""
            if kind != "skip":
                text: str = match.group()
                self.tokens.append(Token(text if kind == "mark" else kind, text, match.start()))
            if kind == "stray":  # reading ends here, and each unclosed quote after it would search to the end
                break
        self.tokens.append(Token("end", "", len(self.source)))

    def place(self, token: Token) -> str:
        line = self.source.count("\n", 0, token.offset) + 1
        column = token.offset - self.source.rfind("\n", 0, token.offset)
        return f"line {line}, column {column}"

    def fail(self, token: Token, problem: str) -> NoReturn:
        raise ConstraintError(f"{self.place(token)}: {problem}")

    def peek(self) -> Token:
        return self.tokens[self.at]

    def take(self, kind: str) -> bool:
        is_next = self.tokens[self.at].kind == kind
        self.at += is_next
        return is_next

    def unexpected(self, wanted: str) -> NoReturn:
        token = self.peek()
        found = (
            repr(token.text[:40])
            if token.text.strip()
            else "the end of the line"
            if token.text
            else "the end"
        )
        self.fail(token, f"expected {wanted}, found {found}")

    def expect(self, kind: str, wanted: str = "") -> Token:
        if not self.take(kind):
            self.unexpected(wanted or repr(kind))
        return self.tokens[self.at - 1]

    def count(self) -> int:
        token = self.expect("number", "a number")
        if len(token.text) > 10 or not 0 <= int(token.text) <= REPEAT_COUNT:
            raise LimitError(
                f"{self.place(token)}: a repeat counts from 0 to {REPEAT_COUNT:,} (REPEAT_COUNT)"
            )
        return int(token.text)

    def reference(self, token: Token) -> Term:
        self.uses.setdefault(token.text, token)
        return Reference(token.text)

    def atom(self, depth: int) -> Term | None:
        """The next term without its repeats, or None if there is none here."""
        raise NotImplementedError

    def counts(self) -> tuple[int, int]:
        """The bounds of a counted repeat here, or (-1, -1)."""
        raise NotImplementedError

    def check_depth(self, depth: int) -> None:
        if depth > PATTERN_NESTING:
            raise LimitError(
                f"{self.place(self.peek())}: nested over {PATTERN_NESTING} deep (PATTERN_NESTING)"
            )

    def options(self, depth: int) -> Term:
        self.check_depth(depth)
        terms = [self.series(depth)]
        while self.take("|"):
            terms.append(self.series(depth))
        words = [term.text for term in terms if isinstance(term, Word)]
        if len(words) > 1:
            terms = [term for term in terms if not isinstance(term, Word)] + [Terminal(any_of(words))]
        return terms[0] if len(terms) == 1 else Options(terms)

    def series(self, depth: int) -> Term:
        terms: list[Term] = []
        while (term := self.atom(depth)) is not None:
            for repeats in range(PATTERN_NESTING + 2):
                token = self.peek()
                if token.kind in ("?", "*", "+"):
                    self.at += 1
                    low, high = (1 if token.kind == "+" else 0), (1 if token.kind == "?" else UNBOUNDED)
                else:
                    low, high = self.counts()
                if low < 0:
                    break
                if low > high:
                    self.fail(token, "a repeat's minimum is above its maximum")
                self.check_depth(depth + repeats * PATTERN_NESTING // 3)
                term = Repetition(term, low, high)
            terms.append(term)
        return terms[0] if len(terms) == 1 else Series(terms)

    def check_defined(self, defined: set[str], start: str) -> None:
        for name, token in self.uses.items():
            if name not in defined:
                self.fail(token, f"{name!r} is not defined")
        if start not in defined:
            self.fail(self.tokens[0], f"expected a rule named {start!r}")

    def code_point(self, token: Token, digits: str) -> str:
        if int(digits, 16) > 0x10FFFF:
            self.fail(token, "an escape is past the last code point")
        return chr(int(digits, 16))
