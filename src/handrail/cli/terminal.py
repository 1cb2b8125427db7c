"""Writing other people's text to a terminal without letting it steer the terminal."""

import re
import sys

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Spells out control characters other than tab and newline."""
    return _CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def write(text: str) -> None:
    """Writes a result to standard output at once: exactly to a pipe or file, made safe to a terminal."""
    print(printable(text) if sys.stdout.isatty() else text, end="", flush=True)


def note(message: str) -> None:
    """Writes one line to standard error."""
    print(printable(" ".join(message.splitlines())), file=sys.stderr)
