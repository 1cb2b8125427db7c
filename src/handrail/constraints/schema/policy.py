"""How values are written where the schema is silent."""

from __future__ import annotations

from typing import Final, final

from handrail.constraints.regex_syntax import parse_regex
from handrail.constraints.schema.nodes import Node
from handrail.engine.analysis import longest_finish
from handrail.engine.cache import charge, shared
from handrail.engine.expression import UNBOUNDED, Expression
from handrail.engine.filters import Filter
from handrail.engine.lexeme import Lexeme, literal_lexeme
from handrail.engine.operators import ANYTHING
from handrail.engine.spelling import widest_spelling
from handrail.engine.text import live_lexeme
from handrail.limits import OUTPUT_NESTING

FLEXIBLE: Final = -1
COMPACT: Final = -2
QUOTE_MARK: Final = literal_lexeme(b'"')


@final
class Punctuation:
    """The lexemes between the values of an array or object at one depth, whitespace included."""

    def __init__(self, indent: int, depth: int) -> None:
        if indent == FLEXIBLE:
            gap = rf"[ \t]{{0,8}}(\r?\n[ \t]{{0,{8 * depth}}}){{0,2}}"
            inner = outer = before = after_colon = gap
        elif indent == COMPACT:
            inner = outer = before = after_colon = ""
        else:
            inner, outer = rf"\n {{{indent * depth}}}", rf"\n {{{indent * (depth - 1)}}}"
            before, after_colon = "", " "
        self.open_object = _lexeme(r"\{")
        self.open_array = _lexeme(r"\[")
        self.first_key = _lexeme(f'{inner}"')
        self.first_item = _lexeme(inner)
        self.next_key = _lexeme(f'{before},{inner}"')
        self.next_item = _lexeme(f"{before},{inner}")
        self.colon = _lexeme(f"{before}:{after_colon}")
        self.close_object = _lexeme(rf"{outer}\}}")
        self.close_array = _lexeme(rf"{outer}\]")
        self.close_empty_object = _lexeme(rf"{before}\}}")
        self.close_empty_array = _lexeme(rf"{before}\]")


def _lexeme(pattern: str) -> Lexeme:
    return live_lexeme(parse_regex(pattern))


_PUNCTUATION: Final[dict[int, Punctuation]] = shared({})


@final
class Policy:
    """`indent` is a number of spaces, `FLEXIBLE` or `COMPACT`. A `ban` applies to each key and scalar."""

    def __init__(
        self, is_ordered: bool, indent: int, takes_undeclared_keys: bool, ban: Filter | None
    ) -> None:
        self.is_ordered = is_ordered
        self.indent = indent
        self.takes_undeclared_keys = takes_undeclared_keys
        self.ban = ban

    def punctuation(self, depth: int) -> Punctuation:
        """For the container that is `depth` deep, the outermost being 1."""
        if self.indent < 0:  # few distinct limits on indentation, so that scans are shared
            depth = 8 if depth <= 8 else 32 if depth <= 32 else 256 if depth <= 256 else OUTPUT_NESTING
        key = depth * 1024 + self.indent
        found = _PUNCTUATION.get(key)
        if found is None:
            charge(1000)
            found = _PUNCTUATION[key] = Punctuation(self.indent, depth)
        return found

    def stretched(self, size: int, depth: int) -> int:
        """A bound on the bytes of `size` compact ones at this depth, once they are indented."""
        return size if self.indent < 0 else size * (3 + self.indent * (depth + size))

    def permits(self, text: str) -> bool:
        return self.ban is None or self.ban.permits(text)

    def clean(self, language: Expression) -> Expression:
        return language if self.ban is None else self.ban.apply(language)


class Sizer:
    """Gives the size in bytes of a short value for a node, or `UNBOUNDED` if it has no value.

    One that only decides whether there is a value has `measures` false, and its sizes mean no more.
    """

    def __init__(self, measures: bool) -> None:
        self.measures = measures

    def size(self, node: Node) -> int:
        raise NotImplementedError

    def distinct_count(self, node: Node, limit: int) -> int:
        """How many values the node has, or `limit` if it may have that many."""
        raise NotImplementedError

    def distinct_size(self, node: Node, rivals: int) -> int:
        """The size of a value that differs from this many others."""
        raise NotImplementedError


def distinct_string_size(language: Expression, rivals: int) -> int:
    """A bound on the bytes of a short match that is none of `rivals` given ones."""
    length = (
        3
        if language is ANYTHING
        else min(language.max_length, longest_finish(language) * (rivals + 1) + rivals)
    )
    return min(length * widest_spelling(language.alphabet, True), UNBOUNDED >> 20)
