"""What the adapters of batching servers share. There, one request's failure must never reach another."""

import json
import logging
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from handrail import constraints
from handrail.constraints.base import Constraint
from handrail.constraints.tools import structural_tag
from handrail.engine.logits import allocate_mask
from handrail.engine.matcher import Matcher
from handrail.engine.tokenizers import read_tokenizer
from handrail.engine.vocabulary import Vocabulary
from handrail.errors import ConstraintError
from handrail.hosts.masks import allow_only

logger = logging.getLogger(__name__)

_GBNF_RULE = re.compile(r"^[ \t]*[\w-]+\s*::=", re.MULTILINE)


def read_vocabulary(tokenizer: Any, size: int, eos_ids: Iterable[int] = ()) -> Vocabulary:
    """Servers size their masks by the model, which may have more or fewer ids than its tokenizer."""
    table = read_tokenizer(tokenizer)
    tokens = table.tokens[:size] + [b""] * (size - len(table.tokens))
    return Vocabulary(tokens, _below(size, [*table.eos_ids, *eos_ids]), _below(size, table.special_ids))


def _below(size: int, token_ids: Iterable[int]) -> list[int]:
    return [token_id for token_id in token_ids if 0 <= token_id < size]


def build_constraint(
    kind: str, source: Any, *, compact: bool = False, undeclared_keys: bool = True
) -> Constraint:
    """Build a request's constraint. The options are the server's policy for JSON."""
    match kind:
        case "json" | "json_object":
            schema = source if kind == "json" else {"type": "object"}
            return constraints.json_schema(
                schema, whitespace="compact" if compact else "flexible", undeclared_keys=undeclared_keys
            )
        case "regex":
            return constraints.regex(source)
        case "choice":
            return constraints.choice(_parse_list(source))
        case "ban":
            return constraints.ban(_parse_list(source))
        case "grammar":
            return constraints.grammar(source, syntax="gbnf" if _GBNF_RULE.search(source) else "lark")
        case "structural_tag":
            return structural_tag(source)
    raise ConstraintError(f"unknown kind of constraint: {kind}")


def _parse_list(source: Any) -> Any:
    try:
        return json.loads(source) if isinstance(source, str) else source
    except ValueError as error:
        raise ConstraintError(f"expected a JSON list of strings: {error}") from None


class RequestMatcher:
    """A matcher that raises only when it is made.

    If it fails later, it allows only stop tokens and then refuses them, so the server fails that request.
    """

    def __init__(
        self, constraint: Constraint, vocabulary: Vocabulary, stop_ids: Iterable[int] | None
    ) -> None:
        self.constraint, self.vocabulary = constraint, vocabulary
        self.stop_ids = _below(vocabulary.size, stop_ids or ()) or vocabulary.eos_ids
        self.matcher: Matcher = constraint.matcher(vocabulary, eos_ids=self.stop_ids)
        # Servers compile off their main loop: fail here if we must, and pay for the first scans here too.
        self.matcher.fill_mask(allocate_mask(1, vocabulary.size), 0)

    def fill_mask(self, bitmask: Any, row: int) -> None:
        try:
            self.matcher.fill_mask(bitmask, row)
        except Exception as error:
            logger.warning("A constraint cannot go on, so its request will end: %r", error)
            allow_only(self.stop_ids, np.asarray(bitmask), row)

    def accept(self, token_ids: Sequence[int]) -> bool:
        """Take all of the tokens or none. Those after a stop token are not output, and are ignored."""
        count = self._advance(token_ids)
        if count == len(token_ids) or self.matcher.is_finished:
            return True
        self.matcher.rollback(count)
        return False

    def count_allowed(self, token_ids: Sequence[int]) -> int:
        count = self._advance(token_ids)
        self.matcher.rollback(count)
        return count

    def _advance(self, token_ids: Sequence[int]) -> int:
        for count, token_id in enumerate(token_ids):
            try:
                if self.matcher.is_finished or not self.matcher.advance(token_id):
                    return count
            except Exception as error:
                logger.warning("A constraint cannot take token %d: %r", token_id, error)
                return count
        return len(token_ids)
