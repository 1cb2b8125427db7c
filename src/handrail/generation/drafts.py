"""Guesses the next few tokens, so that one pass can score them all.

A draft only fetches logits early. Tokens are chosen exactly as they would be without it, so a wrong guess
costs a little time and changes nothing else.
"""

import re

from handrail.engine.matcher import Matcher
from handrail.generation.backend import Tokens
from handrail.generation.request import Request

MAX_DRAFT = 12
_MAX_MATCH = 32  # bytes of the latest text that are looked up
_MIN_MATCH_IN_PROSE = 8
_LOOKBACK = 2048  # bytes searched for the latest layout

# A completion, up to the first point where it would have to make up a value.
_STRUCTURE = re.compile(rb'(?:[\]},\[{]|"(?:[^"\\]|\\.)*":|true|false|null|:)*"?')
_STRING_REST = re.compile(rb'(?:[^"\\]|\\.)*"')
# How a value that is being copied tends to end: a number at its last digit, a string at a clause's end.
_NUMBER_REST = re.compile(rb"\d*(?:\.\d+)?")
_PHRASE_REST = re.compile(rb'(?:[^\s.,:;()"!?]|[.,:](?=\w)| (?=[^\s(/]))*')


class Drafter:
    """Guesses from the constraint, from the layout so far, and from text that has been seen before."""

    def __init__(self, request: Request) -> None:
        self._backend = request.backend
        self._tokens = request.backend.vocabulary.tokens
        self._is_on = request.options.draft and request.backend.draft_capacity > 0
        self._prompt = b"".join(self._tokens[token_id] for token_id in request.prompt)

    def draft(self, matcher: Matcher, written: Tokens) -> Tokens:
        """Tokens that the matcher accepts after `written`, which is what it has read."""
        if not self._is_on:
            return ()
        matcher = matcher.fork()
        text = b"".join(self._tokens[token_id] for token_id in written)
        previous = self._tokens[written[-1]] if written else b""
        draft: list[int] = []
        for guess in (self._copy, _forced, _structure):
            for token_id in self._spell(previous, guess(matcher, text)):
                if len(draft) == MAX_DRAFT or not matcher.advance(token_id):
                    break
                draft.append(token_id)
                previous = self._tokens[token_id]
                text += previous
        return tuple(draft)

    def _copy(self, matcher: Matcher, text: bytes) -> bytes:
        """What followed the latest text when it was last seen."""
        if not _is_json(completion := matcher.completion() or b""):
            length, following = _look_up(self._prompt + text, text)
            return following[:length] if length >= _MIN_MATCH_IN_PROSE else b""
        if not _is_in_string(text):
            number = text[len(text.rstrip(b"0123456789.")) :]
            return _matched(_NUMBER_REST, _look_up(self._prompt, number)[1])
        if completion.partition(b'"')[2].startswith(b":"):
            return b""  # a key, which the constraint knows better
        return _matched(_PHRASE_REST, _look_up(self._prompt, text.rpartition(b'"')[2])[1])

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
        return []  # the model would have written `previous` and the guess as one token


def _look_up(source: bytes, text: bytes) -> tuple[int, bytes]:
    """The length of the longest ending of `text` that `source` goes on from, and how it goes on."""
    for length in range(min(len(text), _MAX_MATCH), 0, -1):
        if (start := source.rfind(text[-length:], 0, -1)) >= 0:
            return length, source[start + length : start + length + _MAX_MATCH]
    return 0, b""


def _forced(matcher: Matcher, text: bytes) -> bytes:
    return b"" if _is_json(matcher.completion() or b"") else matcher.forced_bytes()[: 8 * MAX_DRAFT]


def _structure(matcher: Matcher, text: bytes) -> bytes:
    """The JSON punctuation and key that must come next, laid out like the text so far."""
    if not _is_json(completion := matcher.completion() or b""):
        return b""
    string_rest = b""
    if _is_in_string(text):
        if text.endswith(b'"') and not completion.partition(b'"')[2].startswith(b":"):
            return b""  # a value that has not begun
        string_rest = _matched(_STRING_REST, completion)
    structure = _matched(_STRUCTURE, completion[len(string_rest) :])
    return string_rest + _lay_out(text[-_LOOKBACK:] + string_rest, structure)


def _lay_out(text: bytes, structure: bytes) -> bytes:
    indents = re.findall(rb"\n([ \t]*)", text)
    is_indented = bool(indents) or len(text) <= 1  # left to themselves, most models indent
    indent = indents[-1] if indents else b""
    unit = indents[0] if indents else b"  "
    space = b"" if re.search(rb'":\S', text) else b" "
    laid_out = b""
    previous = text[-1:]
    for piece in re.findall(rb'"(?:[^"\\]|\\.)*"?|\w+|.', structure) or [b""]:
        if previous == b":" or (previous == b"," and not is_indented):
            laid_out += space
        elif is_indented and (previous in (b"{", b",") or (piece == b"}" and not previous.isspace())):
            indent = indent + unit if previous == b"{" else indent.removesuffix(unit * (piece == b"}"))
            laid_out += b"\n" + indent
        laid_out += piece
        previous = piece[-1:]
    return laid_out


def _is_json(completion: bytes) -> bool:
    return completion.endswith((b"}", b"]"))


def _is_in_string(text: bytes) -> bool:
    return (text.count(b'"') - text.count(b'\\"')) % 2 == 1


def _matched(pattern: re.Pattern[bytes], text: bytes) -> bytes:
    match = pattern.match(text)
    return match[0] if match else b""
