"""Turn a tokenizer's pieces into bytes, by the one spelling that agrees with its own decoder."""

import re
from collections.abc import Callable
from functools import partial

from handrail.errors import VocabularyError

Decode = Callable[[list[int]], str]

_BYTE_PIECE = re.compile(r"<0x([0-9A-Fa-f]{2})>")
_SPACE_MARK = "\u2581"
_PROBE_SIZE = 512
_SPLIT_CHARACTERS = "é€😀".encode()


def _byte_level_alphabet() -> dict[int, int]:
    """Byte-level BPE writes a visible Latin-1 byte as itself, and the others as U+0100 onwards."""
    hidden = [byte for byte in range(256) if byte <= 0x20 or 0x7F <= byte <= 0xA0 or byte == 0xAD]
    outside_alphabet = dict.fromkeys(hidden, 0xFFFD)
    return {byte: byte for byte in range(256)} | outside_alphabet | dict(enumerate(hidden, 0x100))


def _spell_bytes(alphabet: dict[int, int], piece: str) -> bytes:
    try:
        return piece.translate(alphabet).encode("latin-1")
    except UnicodeEncodeError:  # Only an added token steps outside the alphabet, and it is plain text.
        return piece.encode()


def _spell_marked(piece: str) -> bytes:
    return piece.replace(_SPACE_MARK, " ").encode()


def _spell_marked_with_bytes(piece: str) -> bytes:
    byte = _BYTE_PIECE.fullmatch(piece)
    return bytes.fromhex(byte[1]) if byte else _spell_marked(piece)


_SPELLINGS: list[Callable[[str], bytes]] = [
    partial(_spell_bytes, _byte_level_alphabet()),
    _spell_marked_with_bytes,
    _spell_marked,
    partial(_spell_bytes, {}),
    str.encode,
]


def spell_pieces(pieces: list[str], special_ids: set[int], decode: Decode) -> list[bytes]:
    """Return each piece's bytes in the middle of a text, where no decoder strips a space."""
    best_count, complaint = -1, ""
    for spell in _SPELLINGS:
        tokens = list(map(spell, pieces))
        for token_id in special_ids:
            tokens[token_id] = pieces[token_id].encode()
        agreed_count, disagreement = _compare(tokens, special_ids, decode)
        if disagreement is None:
            return tokens
        if agreed_count > best_count:
            best_count, complaint = agreed_count, disagreement
    raise VocabularyError(complaint)


def _compare(tokens: list[bytes], special_ids: set[int], decode: Decode) -> tuple[int, str | None]:
    """Decode every token, in runs. Return how many runs agreed, and what was wrong with the next."""
    ordinary = [token_id for token_id, token in enumerate(tokens) if token and token_id not in special_ids]
    # Decoders differ on broken UTF-8, so tokens that hold part of a character are tried apart.
    whole = [token_id for token_id in ordinary if is_text(tokens[token_id])]
    anchor = next((token_id for token_id in whole if tokens[token_id].isalnum()), None)
    if anchor is None:
        return 0, "it has no token for a letter or a digit"

    def disagreement(ids: list[int]) -> str | None:
        # The anchors keep the decoder from trimming, and show if it merges a repeated token.
        ids = [anchor, anchor, *ids, anchor]
        expected = b"".join([tokens[token_id] for token_id in ids]).decode()
        decoded = decode(ids)
        return None if decoded == expected else f"it decodes {ids} as {decoded!r}, not {expected!r}"

    runs = [whole[start : start + _PROBE_SIZE] for start in range(0, len(whole), _PROBE_SIZE)]
    for count, run in enumerate(runs):
        if complaint := disagreement(run):
            return count, next(filter(None, (disagreement([token_id]) for token_id in run)), complaint)
    single_bytes = {tokens[token_id][0]: token_id for token_id in ordinary if len(tokens[token_id]) == 1}
    if single_bytes.keys() >= set(_SPLIT_CHARACTERS) and (
        complaint := disagreement([single_bytes[byte] for byte in _SPLIT_CHARACTERS])
    ):
        return len(runs), complaint
    for token_id in set(ordinary).difference(whole):
        decoded = decode([token_id])
        if decoded not in (
            tokens[token_id].decode(errors="replace"),
            tokens[token_id].decode(errors="ignore"),
        ):
            return len(runs), f"it decodes {[token_id]} as {decoded!r}, not as part of a character"
    return len(runs), None


def is_text(token: bytes) -> bool:
    return token.isascii() or token.decode(errors="ignore").encode() == token
