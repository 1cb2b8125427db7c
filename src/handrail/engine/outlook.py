"""What a continuation tells a scan about the text after a lexeme, so that needless exits are left out."""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from handrail.engine.cache import new_id, shared
from handrail.engine.groups import ALL_GROUPS
from handrail.engine.lexeme import Lexeme

_IDS: Final[dict[tuple[int, int, int], int]] = shared({})


@final
@mypyc_attr(acyclic=True)
class Outlook:
    """In byte groups: what follows begins with one of `first`, and keeps to `usual` until one of `openers`,
    such as the quote of a string, lets in anything.

    Whatever `filler` takes, such as a comment, is allowed anyway wherever the lexeme begins inside a token.
    """

    def __init__(
        self, first: i64, usual: i64 = ALL_GROUPS, openers: i64 = 0, filler: Lexeme | None = None
    ) -> None:
        self.first = first
        self.usual = usual
        self.openers = openers
        self.filler = filler
        self.id = 0 if first == 0 else 1  # outlooks with one id give the same scans
        if usual != ALL_GROUPS:
            self.id = _IDS.setdefault((usual, openers, 0 if filler is None else filler.id), new_id() + 1)

    def beyond(self, taken: i64) -> i64:
        """A token that runs on past a lexeme which takes any text of `taken` needs one of these groups."""
        return ~taken if taken & self.openers else self.usual & ~taken


ANY_OUTLOOK: Final = Outlook(ALL_GROUPS)
NO_OUTLOOK: Final = Outlook(0)
