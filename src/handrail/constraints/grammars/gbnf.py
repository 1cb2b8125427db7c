"""Reads llama.cpp's GBNF."""

from __future__ import annotations

import re
from typing import Final, final

from handrail.constraints.grammars.rules import Grammar, Notation, Term, Terminal, Token, Word
from handrail.engine.charset import char_ranges
from handrail.engine.expression import UNBOUNDED
from handrail.engine.operators import ANY_CHAR, chars

_SYNTAX: Final = re.compile(r"""(?sx)
    (?P<skip>\s+|\#[^\n]*) | (?P<number>[0-9]+(?=\s*[,}])) | (?P<name>[A-Za-z0-9_-]+)
  | (?P<mark>::=|[|()?*+{},.])
  | (?P<string>"(?:[^"\\]|\\.)*+") | (?P<class>\[(?:[^\]\\]|\\.)*+\]) | (?P<token>!?<[^>\s]*>) | (?P<stray>.)
""")
_CHARACTER: Final = re.compile(r"(?s)\\x[0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\U[0-9a-fA-F]{8}|\\?.")
_CONTROLS: Final = {"n": "\n", "r": "\r", "t": "\t"}


@final
class GbnfReader(Notation):
    def __init__(self, source: str) -> None:
        super().__init__(source, _SYNTAX)

    def read(self) -> Grammar:
        rules: dict[str, Term] = {}
        while not self.take("end"):
            name = self.expect("name", "a rule's name")
            self.expect("::=")
            if name.text in rules:
                self.fail(name, f"{name.text!r} is defined twice")
            rules[name.text] = self.options(0)
            if self.peek().kind not in ("name", "end"):
                self.unexpected("a name, a string, a class, '(' or '|'")
        self.check_defined(set(rules), "root")
        return Grammar(rules, "root", [])

    def atom(self, depth: int) -> Term | None:
        token = self.peek()
        if token.kind == "name" and self.tokens[self.at + 1].kind != "::=":
            self.at += 1
            return self.reference(token)
        if self.take("string"):
            text = token.text[1:-1]
            if "\\" in text:
                text = "".join([self._character(token, spelling) for spelling in _CHARACTER.findall(text)])
            return Word(text)
        if self.take("class"):
            return self._class(token)
        if self.take("."):
            return Terminal(ANY_CHAR)
        if self.take("("):
            inner = self.options(depth + 1)
            self.expect(")")
            return inner
        if token.kind == "token":
            self.fail(token, "tokens are not supported inside a grammar; join it to hr.special(...) with +")
        return None

    def counts(self) -> tuple[int, int]:
        if not self.take("{"):
            return -1, -1
        low = high = self.count() if self.peek().kind != "," else 0
        if self.take(","):
            high = UNBOUNDED if self.peek().kind == "}" else self.count()
        self.expect("}")
        return low, high

    def _character(self, token: Token, spelling: str) -> str:
        if len(spelling) != 2:
            return spelling if len(spelling) == 1 else self.code_point(token, spelling[2:])
        if spelling[1].isalnum() and spelling[1] not in _CONTROLS:
            self.fail(token, f"unknown escape {spelling}")
        return _CONTROLS.get(spelling[1], spelling[1])

    def _class(self, token: Token) -> Term:
        is_negated = token.text.startswith("[^")
        spellings: list[str] = _CHARACTER.findall(token.text[2 if is_negated else 1 : -1])
        ranges: list[tuple[int, int]] = []
        at = 0
        while at < len(spellings):
            last = at + 2 if at + 2 < len(spellings) and spellings[at + 1] == "-" else at
            low, high = (
                ord(self._character(token, spellings[at])),
                ord(self._character(token, spellings[last])),
            )
            if low > high:
                self.fail(token, "a range ends before it begins")
            ranges.append((low, high))
            at = last + 1
        return Terminal(chars(char_ranges(ranges).complement() if is_negated else char_ranges(ranges)))
