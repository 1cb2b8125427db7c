"""Guesses the next few tokens, so that one pass can score them all.

A draft only fetches logits early. Tokens are chosen exactly as they would be without it, so a wrong guess
costs a little time and changes nothing else.
"""

import re

from handrail.engine.matcher import Matcher
from handrail.generation.backend import Tokens
from handrail.generation.request import Request

MAX_DRAFT = 12
_LONGEST_MATCH = 32  # bytes of the latest text that are looked up
_SHORTEST_MATCH = 8  # in prose, a shorter one is mostly chance
_SHORT_VALUE = 16  # a longer string that is not being copied is prose, and its end cannot be foreseen
_LOOKBACK = 2048  # bytes searched for the latest layout

_STRING_REST = re.compile(rb'(?:[^"\\]|\\.)*"')
_JSON_PIECE = re.compile(rb'"(?:[^"\\]|\\.)*"?|\w+|.')
# A completion, up to the first point where it would have to make up a value.
_STRUCTURE = re.compile(rb'(?:[\]},\[{:]|"(?:[^"\\]|\\.)*":|true|false|null)*"?')
# How a value that is being copied tends to end: a number at its last digit, a string with its clause.
_NUMBER_REST = re.compile(rb"\d*(?:\.\d+)?")
_CLAUSE_REST = re.compile(rb'(?:[^\s.,:;()"!?]|[.,:](?=\w)| (?=[^\s(/]))*')


class Drafter:
    """Guesses from the constraint, from the layout so far, and from text that has been seen before."""

    def __init__(self, request: Request) -> None:
        vocabulary = request.backend.vocabulary
        self._backend = request.backend
        self._tokens = vocabulary.tokens
        self._is_on = request.options.draft and request.backend.draft_capacity > 0
        self._prompt = b"".join(
            b"\n" if token_id in vocabulary.special_ids else self._tokens[token_id]
            for token_id in request.prompt
        )

    def draft(self, matcher: Matcher, written: Tokens) -> Tokens:
        """Tokens that the matcher accepts after `written`, which is what it has read."""
        if not self._is_on:
            return ()
        matcher = matcher.fork()
        tokens = [self._tokens[token_id] for token_id in written]
        draft: list[int] = []

        def add(guess: bytes) -> None:
            for token_id in self._spell(tokens[-1] if tokens else b"", guess):
                if len(draft) == MAX_DRAFT or not matcher.advance(token_id):
                    return
                draft.append(token_id)
                tokens.append(self._tokens[token_id])

        text, completion = b"".join(tokens), matcher.completion() or b""
        is_json = completion.endswith((b"}", b"]"))
        copied = self._rest_of_value(text, completion) if is_json else None
        if copied is None:
            add(_repeated(self._prompt + text))
            add(matcher.forced_bytes()[:_LONGEST_MATCH])
        else:
            add(copied)
            add(_structure(b"".join(tokens), (matcher.completion() or b"") if draft else completion))
        return tuple(draft)

    def _rest_of_value(self, text: bytes, completion: bytes) -> bytes | None:
        """How the prompt goes on from the JSON value being written. None if the value is prose."""
        if not _is_in_string(text):
            return _following(self._prompt, text[len(text.rstrip(b"0123456789.")) :], _NUMBER_REST)
        if _is_in_key(completion):
            return b""  # the constraint knows better
        value = text.rpartition(b'"')[2]
        if len(value) > _SHORT_VALUE and value not in self._prompt and not value.endswith(b"."):
            return None
        return _following(self._prompt, value, _CLAUSE_REST)

    def _spell(self, previous: bytes, guess: bytes) -> list[int]:
        """The model's own tokens for the guess, given the token before it."""
        if not guess:
            return []
        token_ids = self._backend.encode((previous + guess).decode(errors="ignore"))
        spelled = b""
        for index in reversed(range(len(token_ids))):
            spelled = self._tokens[token_ids[index]] + spelled
            if spelled == guess:
                return token_ids[index:]
        return []  # the model would have joined `previous` and the guess in one token


def _repeated(text: bytes) -> bytes:
    """What followed the text's ending when it was last seen: the longer the match, the more of it."""
    for length in range(_LONGEST_MATCH, _SHORTEST_MATCH - 1, -4):
        if (start := text.rfind(text[-length:], 0, -1)) >= 0:
            return text[start + length : start + 2 * length]
    return b""


def _following(prompt: bytes, begun: bytes, rest: re.Pattern[bytes]) -> bytes:
    """The rest of a value that has begun as some word of the prompt does."""
    start = prompt.rfind(begun) if begun else -1
    while start > 0 and prompt[start - 1 : start].isalnum():
        start = prompt.rfind(begun, 0, start + len(begun) - 1)
    return b"" if start < 0 else _matched(rest, prompt[start + len(begun) :][: 2 * _LONGEST_MATCH])


def _structure(text: bytes, completion: bytes) -> bytes:
    """The JSON punctuation and key that must come next, laid out like the text so far."""
    string_rest = b""
    if _is_in_string(text):
        if text.endswith(b'"') and not _is_in_key(completion):
            return b""  # a value that has not begun
        string_rest = _matched(_STRING_REST, completion)
    structure = _matched(_STRUCTURE, completion[len(string_rest) :])
    return string_rest + _lay_out(text[-_LOOKBACK:] + string_rest, structure)


def _lay_out(text: bytes, structure: bytes) -> bytes:
    indents = re.findall(rb"\n([ \t]*)", text)
    is_indented = bool(indents) or len(text) <= 1  # left to themselves, most models indent
    unit, indent = (indents[0], indents[-1]) if indents else (b"  ", b"")
    space = b"" if re.search(rb'":\S', text) else b" "
    laid_out, previous = b"", text[-1:]
    for piece in _JSON_PIECE.findall(structure) or [b""]:
        if previous == b":" or (previous == b"," and not is_indented):
            laid_out += space
        elif is_indented and (previous in (b"{", b",") or (piece == b"}" and not previous.isspace())):
            if previous == b"{":
                indent += unit
            elif piece == b"}":
                indent = indent.removesuffix(unit)
            laid_out += b"\n" + indent
        laid_out += piece
        previous = piece[-1:]
    return laid_out


def _is_in_string(text: bytes) -> bool:
    return (text.count(b'"') - text.count(b'\\"')) % 2 == 1


def _is_in_key(completion: bytes) -> bool:
    return completion.partition(b'"')[2].startswith(b":")


def _matched(pattern: re.Pattern[bytes], text: bytes) -> bytes:
    match = pattern.match(text)
    return match[0] if match else b""
