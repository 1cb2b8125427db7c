"""How far the model meant each value of its output."""

import json
import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from handrail.generation.trace import Candidate, Step

_JSON_TOKEN = re.compile(rb'"(?:[^"\\]|\\.)*"|[{}\[\],]|[^\s{}\[\],:"]+')
_LAYOUT = b' \t\r\n{}[],:"'


@dataclass(frozen=True, slots=True)
class Field:
    """One string, number, boolean or null of a JSON output, or the whole of any other output.

    `confidence` is the model's own probability of writing the value, and `allowed_mass` the lowest at any of
    its steps. Neither holds it against a value that the model wanted other punctuation around it.
    """

    text: str
    confidence: float
    allowed_mass: float
    wanted: str | None  # the model's first choice at the weakest step, if that was banned


def measure_fields(
    text: str, json_spans: Sequence[tuple[int, int]], steps: Sequence[Step]
) -> dict[str, Field]:
    """Fields by JSON pointer. Several documents in one output are numbered like the items of an array."""
    if not json_spans:
        return {"": _measure(text, [(step, _same_text(step)) for step in steps])}
    ends = list(accumulate(len(step.output) for step in steps))
    fields = {}
    for number, (first, last) in enumerate(json_spans):
        offset = len(text[:first].encode())
        for pointer, value in _values(text[first:last].encode()):
            start, end = offset + value.start(), offset + value.end()
            opening = bisect_right(ends, start)
            # A string is closed by its quote, anything else by the token that follows it.
            closing = bisect_left(ends, end if value[0].startswith(b'"') else end + 1)
            judged = [
                (step, _same_value(step, is_opening=index == 0))
                for index, step in enumerate(steps[opening : closing + 1])
            ]
            fields[f"/{number}" * (len(json_spans) > 1) + pointer] = _measure(value[0].decode(), judged)
    return fields


def describe_forcing(pointer: str, field: Field) -> str:
    subject = f"{pointer} = {field.text}" if pointer else "the output"
    wanted = f", where the model wanted {field.wanted!r}" if field.wanted is not None else ""
    return f"{subject} was forced: {100 * field.allowed_mass:.2g}% of the probability was allowed{wanted}"


def _values(document: bytes) -> Iterator[tuple[str, re.Match[bytes]]]:
    path: list[int | str | None] = []  # an index, a key, or None while a key is awaited
    for token in _JSON_TOKEN.finditer(document):
        if token[0] in (b"{", b"["):
            path.append(None if token[0] == b"{" else 0)
        elif token[0] in (b"}", b"]"):
            path.pop()
        elif token[0] == b",":
            path[-1] = path[-1] + 1 if isinstance(path[-1], int) else None
        elif path and path[-1] is None:
            path[-1] = json.loads(token[0]).replace("~", "~0").replace("/", "~1")
        else:
            yield "".join(f"/{part}" for part in path), token


def _same_value(step: Step, is_opening: bool) -> list[Candidate]:
    """The other candidates that differ from the step's token only in JSON's punctuation."""
    content = step.output.strip(_LAYOUT)

    def agrees(other: bytes) -> bool:
        if not is_opening:
            return other.strip(_LAYOUT) == content or (not content and other.startswith(b'"'))
        if not content:  # a bare quote: only null says that the model had no value to give
            return b"null" not in other
        return other.strip(_LAYOUT) in (content, b"")

    return [each for each in step.candidates if each.token_id != step.token_id and agrees(each.output)]


def _same_text(step: Step) -> list[Candidate]:
    """At the end of plain text, the candidates that would have gone on without changing the last word."""
    if not step.is_end:
        return []
    return [each for each in step.candidates if not each.is_end and not each.text[:1].isalnum()]


def _measure(text: str, judged: Sequence[tuple[Step, list[Candidate]]]) -> Field:
    confidence = math.prod(
        min(1.0, step.raw_probability + sum(each.raw_probability for each in alike)) for step, alike in judged
    )
    lowest, wanted = 1.0, None
    for step, alike in judged:
        refused = [each for each in alike if not each.is_allowed]
        lost = sum(each.raw_probability - each.masked_probability * step.allowed_mass for each in refused)
        mass = step.allowed_mass + lost
        if mass < lowest:
            lowest = mass
            wanted = (
                step.banned_choice.text if step.banned_choice and step.banned_choice not in alike else None
            )
    return Field(text, confidence, lowest, wanted)
