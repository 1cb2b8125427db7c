"""What a continuation tells a scan about the text after a lexeme, so that needless exits are left out."""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from handrail.engine.cache import charge, new_id, shared
from handrail.engine.charset import ALL_CHARS, ASCII, CharSet
from handrail.engine.groups import CONTINUATION, groups_touching

_IDS: Final[dict[tuple[int, int, int], int]] = shared({})


@final
@mypyc_attr(acyclic=True)
class Outlook:
    """What follows begins with one of the byte groups `first`. It keeps to `usual_chars` until one of the
    groups `openers`, such as the quote of a string, lets in anything."""

    def __init__(self, first: i64, usual_chars: CharSet = ALL_CHARS, openers: i64 = 0) -> None:
        self.first = first
        self.usual_chars = usual_chars
        self.usual: i64 = groups_touching(usual_chars)
        if not usual_chars.without(ASCII).is_empty:
            self.usual |= CONTINUATION
        self.openers = openers
        charge(200)
        self.id = _IDS.setdefault((first, usual_chars.id, openers), new_id())  # one id, the same scans

    def beyond(self, taken: i64) -> i64:
        """A token that runs on past a lexeme which takes any text of `taken` needs one of these groups."""
        return ~taken if taken & self.openers else self.usual & ~taken


ANY_OUTLOOK: Final = Outlook(groups_touching(ALL_CHARS))
NO_OUTLOOK: Final = Outlook(0)
