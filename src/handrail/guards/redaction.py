"""Cutting spans out of a text that may still be arriving."""

import heapq
from collections.abc import Callable, Iterable
from typing import NamedTuple

from handrail.guards.verdict import Span


class Cut(NamedTuple):
    start: int
    end: int
    marker: str


class Redactor:
    """Gives a text out piece by piece, with its cuts made. Cuts that overlap share the first one's marker."""

    def __init__(self, read: Callable[[int, int], str]) -> None:
        self._read = read
        self._cuts: list[Cut] = []
        self._offset = 0

    def add(self, cut: Cut) -> None:
        heapq.heappush(self._cuts, cut)

    def release(self, limit: int) -> str:
        """The next piece. The caller promises that no cut it adds later starts before `limit`."""
        pieces = []
        while self._cuts and self._cuts[0].start < limit:
            start, end, marker = heapq.heappop(self._cuts)
            if start >= self._offset:
                pieces += [self._read(self._offset, start), marker]
            self._offset = max(self._offset, end)
        if self._offset < limit:
            pieces.append(self._read(self._offset, limit))
            self._offset = limit
        return "".join(pieces)


def redact(text: str, cuts: Iterable[Cut]) -> str:
    redactor = Redactor(lambda start, end: text[start:end])
    for cut in cuts:
        redactor.add(cut)
    return redactor.release(len(text))


def merged(spans: Iterable[Span]) -> list[Span]:
    """The spans in order, with those that overlap joined."""
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start < joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def blank(text: str, spans: Iterable[Span]) -> str:
    """Hides the spans behind asterisks, keeping every offset."""
    return redact(text, (Cut(start, end, "*" * (end - start)) for start, end in merged(spans)))
