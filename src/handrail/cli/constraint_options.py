"""The options that describe a constraint."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from handrail import constraints
from handrail.cli.commands import option
from handrail.cli.files import read_text
from handrail.constraints.base import Constraint
from handrail.errors import ConstraintError, RequestError

_GBNF_RULE = re.compile(r"^\s*[\w-]+\s*::=", re.MULTILINE)

_constraint = partial(option, section="Constraint")
_file = partial(_constraint, metavar="FILE")


@dataclass
class ConstraintOptions:
    schema: Annotated[Path | None, _file("A JSON Schema file.")] = None
    key_order: Annotated[Literal["declared", "any"], _constraint("Of a schema's required keys.")] = "declared"
    regex: Annotated[str | None, _constraint("A pattern for the whole text.", metavar="PATTERN")] = None
    choice: Annotated[tuple[str, ...], _constraint("One allowed text. Repeat it for each.")] = ()
    grammar: Annotated[Path | None, _file("A Lark or GBNF file.")] = None
    ban: Annotated[tuple[str, ...], _constraint("A word or phrase to keep out. Repeatable.")] = ()
    ban_file: Annotated[tuple[Path, ...], _file("Phrases to keep out, one a line.")] = ()
    ban_match: Annotated[Literal["word", "prefix", "substring"], _constraint("What a ban covers.")] = "word"

    def build(self) -> Constraint | None:
        form = self._form()
        phrases = [*self.ban, *(phrase for path in self.ban_file for phrase in _read_phrases(path))]
        if not phrases:
            return form
        ban = constraints.ban(phrases, match=self.ban_match)
        return ban if form is None else form & ban

    def _form(self) -> Constraint | None:
        if sum(each is not None for each in (self.schema, self.regex, self.choice or None, self.grammar)) > 1:
            raise RequestError("give only one of --schema, --regex, --choice and --grammar")
        if self.schema is not None:
            return _from_file(self.schema, partial(constraints.json_schema, key_order=self.key_order))
        if self.grammar is not None:
            return _from_file(self.grammar, _grammar)
        if self.regex is not None:
            return constraints.regex(self.regex)
        return constraints.choice(self.choice) if self.choice else None


def _from_file(path: Path, build: Callable[[str], Constraint]) -> Constraint:
    try:
        return build(read_text(path))
    except ConstraintError as error:
        raise ConstraintError(f"{path}: {error}") from error


def _grammar(source: str) -> Constraint:
    return constraints.grammar(source, syntax="gbnf" if _GBNF_RULE.search(source) else "lark")


def _read_phrases(path: Path) -> list[str]:
    phrases = [line.strip() for line in read_text(path).splitlines() if line.strip()]
    if not phrases:
        raise RequestError(f"{path} holds no phrases")
    return phrases
