"""Reading the text that commands are given."""

import sys
from pathlib import Path

from handrail.errors import RequestError

STANDARD_INPUT = Path("-")


def read_text(path: Path) -> str:
    """Reads UTF-8 from a file, or from standard input for `-`. Line endings are kept as they are."""
    name = "standard input" if path == STANDARD_INPUT else str(path)
    try:
        data = sys.stdin.buffer.read() if path == STANDARD_INPUT else path.read_bytes()
        return data.decode("utf-8-sig")
    except OSError as error:
        raise RequestError(f"cannot read {name}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise RequestError(f"{name} is not UTF-8 (byte {error.start}); save it as UTF-8") from error
