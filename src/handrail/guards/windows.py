"""Choosing what a judge reads: overlapping windows of a text, or the sentence around a match."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator

from handrail.guards.verdict import Span

# A judge misses a promise in a lone sentence that needs its neighbour, and in a long text that drowns it.
WINDOW_CHARACTERS = 500
_SENTENCE_END = re.compile(r"[.!?]\s+|[。！？\n]\s*")


def windows(text: str) -> Iterator[Span]:
    """Covers the text with runs of whole sentences. Any two neighbouring sentences share a window."""
    breaks = _breaks(text)
    first = last = 0
    while last < len(breaks) - 1:
        reach = bisect_right(breaks, breaks[first] + WINDOW_CHARACTERS) - 1
        if reach > last:
            last = reach
            yield breaks[first], breaks[last]
        middle = bisect_left(breaks, (breaks[first] + breaks[last]) // 2)
        first = max(first + 1, min(middle, last - 1))


def sentences_around(text: str, spans: Iterable[Span]) -> Iterator[Span]:
    breaks = _breaks(text)
    for start, end in spans:
        yield breaks[bisect_right(breaks, start) - 1], breaks[bisect_left(breaks, end)]


def _breaks(text: str) -> list[int]:
    """Offsets between sentences, from 0 to the end. A sentence over half a window is split, at a space."""
    longest = WINDOW_CHARACTERS // 2
    breaks = [0]
    for end in [*(match.end() for match in _SENTENCE_END.finditer(text)), len(text)]:
        while (start := breaks[-1]) < end - longest:
            breaks.append(text.rfind(" ", start + longest // 2, start + longest) + 1 or start + longest)
        if end > breaks[-1]:
            breaks.append(end)
    return breaks
