"""Frees long chains of objects a stretch at a time.

Freeing a chain recurses down it, which overruns a small stack. CPython's own guard misses acyclic classes,
and in 3.13 acts only 10,000 objects deep. So some links are *joints*, which hand the rest to a loop.
"""

from typing import Final, final

_SPACING: Final = 16
_RELEASED: Final[list[object]] = []


@final
class _Loop:
    def __init__(self) -> None:
        self.is_running = False


_LOOP: Final = _Loop()


def is_joint(number: int) -> bool:
    """True for some of any numbers that rise evenly, as a plain remainder would not be."""
    return number % 65_521 * 40_503 % 65_521 < 65_521 // _SPACING


def keep(links: object) -> None:
    """Hold what a joint links to. It then drops its own links and calls `release`."""
    _RELEASED.append(links)


def release() -> None:
    if not _LOOP.is_running:
        _LOOP.is_running = True
        try:
            while _RELEASED:
                del _RELEASED[-1:]
        finally:
            _LOOP.is_running = False


@final
class Joint:
    """For an acyclic class, which can have no finaliser. As its last field, this outlives its other links."""

    def __init__(self, links: object) -> None:
        self._links = links

    def __del__(self) -> None:
        keep(self._links)
        self._links = None
        release()
