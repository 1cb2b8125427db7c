"""The mask for a row whose output is over, or lost."""

from collections.abc import Iterable

import numpy as np

from handrail.engine.logits import Bitmask


def allow_only(token_ids: Iterable[int], bitmask: Bitmask, row: int) -> None:
    words = bitmask[row].view(np.uint32)
    words.fill(0)
    for token_id in token_ids:
        words[token_id >> 5] |= np.uint32(1 << (token_id & 31))
