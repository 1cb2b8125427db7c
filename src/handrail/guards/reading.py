"""A text as its reader will see it: inside JSON, escapes are decoded and redaction keeps the syntax."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator

from handrail.constraints.schema.json_text import load_json
from handrail.errors import LimitError, RequestError
from handrail.guards.redaction import Cut
from handrail.guards.verdict import Span

_SCALAR = re.compile(r'"(?:[^"\\]++|\\.)*+"|[-+.\w]+')
_ESCAPE = re.compile(r"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....|\\.")


class Reading:
    """`text` as written and `decoded` as meant. A span that is not valid JSON is taken as plain text."""

    def __init__(self, text: str, json_spans: Iterable[Span] = ()) -> None:
        self.text = text
        # A document named twice, or inside another, is read once.
        self._documents: list[Span] = []
        for start, end in sorted(json_spans):
            if (not self._documents or start >= self._documents[-1][1]) and _is_json(text[start:end]):
                self._documents.append((start, end))
        # Pairs of offsets that correspond, one just after each escape.
        self._text_marks = [0]
        self._decoded_marks = [0]
        pieces = []
        for start, end in self._documents:
            for escape in _ESCAPE.finditer(text, start, end):
                pieces.append(text[self._text_marks[-1] : escape.start()] + json.loads(f'"{escape[0]}"'))
                self._text_marks.append(escape.end())
                self._decoded_marks.append(self._decoded_marks[-1] + len(pieces[-1]))
        self.decoded = "".join([*pieces, text[self._text_marks[-1] :]])

    def text_span(self, span: Span) -> Span:
        return _translate(span, self._decoded_marks, self._text_marks)

    def decoded_span(self, span: Span) -> Span:
        return _translate(span, self._text_marks, self._decoded_marks)

    def fit(self, cuts: Iterable[Cut]) -> Iterator[Cut]:
        """Narrows cuts to the insides of JSON strings, and turns other values they touch into strings."""
        parts = list(self._parts())
        ends = [end for _, end, _ in parts]
        for cut in cuts:
            for index in range(bisect_right(ends, cut.start), len(parts)):
                start, end, kind = parts[index]
                if start >= cut.end:
                    break
                quoted = json.dumps(cut.marker, ensure_ascii=False)
                if kind == "value":
                    yield Cut(start, end, quoted)
                else:
                    marker = quoted[1:-1] if kind == "string" else cut.marker
                    yield Cut(max(start, cut.start), min(end, cut.end), marker)

    def _parts(self) -> Iterator[tuple[int, int, str]]:
        """The stretches that may be cut, in order: all but JSON's punctuation."""
        offset = 0
        for start, end in self._documents:
            if offset < start:
                yield offset, start, "text"
            for scalar in _SCALAR.finditer(self.text, start, end):
                if not scalar[0].startswith('"'):
                    yield scalar.start(), scalar.end(), "value"
                elif scalar[0] != '""':
                    yield scalar.start() + 1, scalar.end() - 1, "string"
            offset = end
        if offset < len(self.text):
            yield offset, len(self.text), "text"


def _translate(span: Span, source: list[int], target: list[int]) -> Span:
    first, last = (bisect_right(source, offset) - 1 for offset in span)
    return span[0] - source[first] + target[first], span[1] - source[last] + target[last]


def _is_json(text: str) -> bool:
    try:
        load_json(text, parse_int=str, strict=False)
    except ValueError:
        return False
    except LimitError:
        raise RequestError("the JSON is nested too deeply to check") from None
    return True
