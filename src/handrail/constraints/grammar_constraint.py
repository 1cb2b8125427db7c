"""Text that a context-free grammar derives."""

from __future__ import annotations

from typing import Literal

from handrail.constraints.base import Constraint, Setting
from handrail.constraints.grammars.gbnf import GbnfReader
from handrail.constraints.grammars.lark import LarkReader
from handrail.constraints.grammars.lowering import Lowering
from handrail.engine.earley import GrammarPart
from handrail.engine.expression import Expression
from handrail.engine.threads import Part
from handrail.errors import ConstraintError


class ContextFree(Constraint):
    def __init__(self, source: str, syntax: str) -> None:
        super().__init__(grammar, source, syntax=syntax)
        written = LarkReader(source).read() if syntax == "lark" else GbnfReader(source).read()
        lowering = Lowering(written)
        self._start = written.start
        self._regular = lowering.language()
        self._productions = lowering.productions() if self._regular is None else None
        self._machine()

    def _language(self, specials: frozenset[str] | None) -> Expression | None:
        return self._regular

    def _build(self, setting: Setting) -> Part:
        if self._productions is None:
            return super()._build(setting)
        part = GrammarPart(self._productions, setting.ban)
        return part if setting.runs_on else setting.closed(part)

    def _why_empty(self, specials: frozenset[str] | None) -> str:
        return f"the rule {self._start!r} derives no text: every option recurs for ever or matches nothing"


def grammar(source: str, syntax: Literal["lark", "gbnf"] = "lark") -> Constraint:
    """Text that the rule `start` (Lark) or `root` (GBNF) derives."""
    if not isinstance(source, str):
        raise ConstraintError(f"a grammar must be a string, not {type(source).__name__}")
    if syntax not in ("lark", "gbnf"):
        raise ConstraintError(f"syntax must be 'lark' or 'gbnf', not {syntax!r}")
    return ContextFree(source, syntax)
