"""Reads JSON text. Python's reader recurses, and from 3.12 on far enough to overrun a thread's stack."""

from __future__ import annotations

import json
from typing import Any

from handrail.errors import LimitError
from handrail.limits import TEXT_NESTING


def nests_over(data: bytes, most: int) -> bool:
    if data.count(b"[") + data.count(b"{") <= most:
        return False
    depth = 0
    for byte in b"".join(data.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"')[::2]):
        if byte == ord("[") or byte == ord("{"):
            depth += 1
            if depth > most:
                return True
        elif byte == ord("]") or byte == ord("}"):
            depth -= 1
    return False


def load_json(text: str, **options: Any) -> Any:
    """`json.loads`, but for deep nesting, which is a `LimitError`."""
    if nests_over(text.encode(errors="replace"), TEXT_NESTING):
        raise LimitError(f"the JSON text nests over {TEXT_NESTING:,} deep (TEXT_NESTING)")
    try:
        return json.loads(text, **options)
    except RecursionError:
        raise LimitError("the JSON text nests deeper than Python's recursion limit (TEXT_NESTING)") from None
