"""Deciding how much of an unfinished reply is already safe to show."""

import io
from collections.abc import Sequence

from handrail.engine.search import Finders
from handrail.guards.checks import Check
from handrail.guards.redaction import Cut, Redactor
from handrail.guards.review import require_text
from handrail.guards.verdict import Verdict


class Holdback:
    """Takes one reply in chunks. What it releases is how the final verdict's text begins, unless rejected.

    It follows the searches of the `watched` checks; None means that nothing may be released early.
    """

    def __init__(self, watched: Sequence[Check] | None) -> None:
        self._buffer = io.StringIO(newline="")
        self._length = 0
        self._released: list[str] = []
        self._redactor = Redactor(self._read)
        self._detectors = [(check.rule, detector) for check in watched or () for detector in check.detectors]
        self._finders = Finders([detector.search for _, detector in self._detectors])
        # Nothing from this offset on is released before the verdict.
        self._barrier = 0 if watched is None else None

    @property
    def text(self) -> str:
        return self._buffer.getvalue()

    @property
    def has_released(self) -> bool:
        return bool(self._released)

    def feed(self, chunk: str) -> str:
        require_text(chunk)
        self._length += self._buffer.write(chunk)
        if self._barrier == 0:
            return ""
        try:
            piece = self._redactor.release(self._scan(chunk))
        except Exception:
            # The final check meets the same fault, and reports it.
            self._barrier = 0
            return ""
        if piece:
            self._released.append(piece)
        return piece

    def rest(self, verdict: Verdict) -> str:
        """What remains to show. A message that comes too late to replace the reply is set apart from it."""
        released = "".join(self._released)
        if released and (verdict.rejected or not verdict.text.startswith(released)):
            return "\n\n" + verdict.text
        return verdict.text[len(released) :]

    def _scan(self, chunk: str) -> int:
        """Gives the offset up to which the text's fate is known."""
        for index, matches in self._finders.feed(chunk):
            rule, detector = self._detectors[index]
            for start, end in detector.confirm(self._read, matches):
                if rule.action == "redact" and not rule.judge:
                    self._redactor.add(Cut(start, end, rule.replacement))
                elif self._barrier is None or start < self._barrier:
                    self._barrier = start
        limit = self._finders.undecided
        return limit if self._barrier is None else min(limit, self._barrier)

    def _read(self, start: int, end: int) -> str:
        self._buffer.seek(start)
        piece = self._buffer.read(end - start)
        self._buffer.seek(self._length)
        return piece
