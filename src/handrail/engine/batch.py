"""Fill several rows of a mask in one call."""

from collections.abc import Sequence

from handrail.engine.logits import Bitmask
from handrail.engine.matcher import Matcher
from handrail.errors import DeadEndError, HandrailError


def fill_masks(matchers: Sequence[Matcher | None], bitmask: Bitmask) -> None:
    """Fill row i from matcher i. None stands for a request with no constraint, and allows every token."""
    for row, matcher in enumerate(matchers):
        if matcher is None:
            bitmask[row] = -1
            continue
        try:
            matcher.fill_mask(bitmask, row)
        except DeadEndError as error:
            raise DeadEndError(f"row {row}: {error}") from None


def fill_draft_masks(matcher: Matcher, draft_ids: Sequence[int], bitmask: Bitmask, row: int = 0) -> int:
    """Fill a row for each draft token and one for the token after, and return how many drafts are allowed.

    The matcher does not move. Rows past the first banned draft repeat its mask, since it will be rejected.
    """
    end = row + len(draft_ids) + 1
    if end > len(bitmask):
        raise HandrailError(f"{len(draft_ids)} draft tokens from row {row} need a mask of {end} rows")
    ahead = matcher.fork()
    ahead.fill_mask(bitmask, row)
    for count, token_id in enumerate(draft_ids):
        if not ahead.advance(token_id):
            bitmask[row + count + 1 : end] = bitmask[row + count]
            return count
        ahead.fill_mask(bitmask, row + count + 1)
    return len(draft_ids)
