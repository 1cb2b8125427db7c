"""Says in words what can come next."""

from typing import Final

from handrail.engine.machine import Machine
from handrail.engine.threads import Trail
from handrail.engine.trie import SPECIAL_MARK

_SHOWN: Final = 12
_LONGEST_WORD: Final = 40
_CLASSES: Final = {
    "a digit": b"0123456789",
    "a lowercase letter": bytes(range(0x61, 0x7B)),
    "a capital letter": bytes(range(0x41, 0x5B)),
    "whitespace": b" \t\r\n",
}


def _word(machine: Machine, start: Trail, byte: int) -> str:
    """The byte together with those it forces."""
    data = bytes([byte])
    trail = machine.consume(start, data)
    if trail is not None:
        data += machine.forced_bytes(trail, _LONGEST_WORD)
    text = data.replace(SPECIAL_MARK, b"").decode(errors="ignore")
    return (
        repr(text) if text else "a special token" if byte == SPECIAL_MARK[0] else "a character beyond ASCII"
    )


def describe_next(machine: Machine, trail: Trail) -> str:
    options = machine.next_bytes(trail, 256)
    parts: list[str] = []
    if len([byte for byte in options if 0x20 <= byte < 0x7F]) > 80:
        parts, options = ["more text"], []
    for name, members in _CLASSES.items():
        if all(byte in options for byte in members):
            parts.append(name)
            options = [byte for byte in options if byte not in members]
    parts = list(dict.fromkeys([_word(machine, trail, byte) for byte in options[:_SHOWN]])) + parts
    if len(options) > _SHOWN:
        parts.append("others")
    if trail.state.is_complete:
        parts.append("the end")
    if len(parts) <= 1:
        return parts[0] if parts else "nothing: the text so far cannot be completed"
    return ", ".join(parts[:-1]) + " or " + parts[-1]
