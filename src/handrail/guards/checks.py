"""Running one rule's check over texts. Whatever goes wrong in a check, its rule fires."""

import contextvars
import operator
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from handrail.constraints import ban, json_schema
from handrail.constraints.base import Constraint
from handrail.constraints.regex_syntax import RegexReader
from handrail.engine.phrases import Phrases
from handrail.engine.search import Search, phrase_search, regex_search
from handrail.engine.work import begin_call
from handrail.errors import CheckError, ConstraintError
from handrail.guards.judges import judge_loader
from handrail.guards.reading import Reading
from handrail.guards.redaction import blank, merged
from handrail.guards.rules import Rule
from handrail.guards.verdict import Finding, Span
from handrail.guards.windows import sentences_around, windows

DEFAULT_THRESHOLD = 0.5
DEFAULT_TIMEOUT = 60.0
JUDGE_BATCH = 8
# How much of the text before a candidate its validator sees.
_CONTEXT = 32

T = TypeVar("T")


@dataclass
class Case:
    """One text under review, and what the checks have found in it so far."""

    reading: Reading
    findings: list[Finding] = field(default_factory=list)
    scores: dict[str, float] = field(default_factory=dict)


class Detector(NamedTuple):
    """A search whose matches may have to pass a validator."""

    search: Search
    kind: str | None = None
    validate: Callable[[str, int], Iterable[Span]] | None = None

    def confirm(self, read: Callable[[int, int], str], matches: list[Span]) -> Iterator[Span]:
        if self.validate is None:
            yield from matches
            return
        for start, end in matches:
            origin = max(start - _CONTEXT, 0)
            for first, last in merged(self.validate(read(origin, end), start - origin)):
                yield origin + first, origin + last


class Check:
    """A rule made ready to run. It keeps nothing of the texts it sees, so threads can share it."""

    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        self._timeout = rule.timeout or DEFAULT_TIMEOUT
        self._load_judge = judge_loader(rule, self._timeout) if rule.judge else None
        begin_call()
        try:
            self.detectors = _detectors(rule)
            self.ban = _ban(rule) if rule.action == "prevent" else None
            # A reply that was not masked may order its keys as it likes.
            self._constraint = (
                rule.constraint if rule.schema is None else json_schema(rule.schema, key_order="any")
            )
        except ConstraintError as error:
            key = "regex" if rule.regex else "phrases" if rule.phrases else "schema"
            raise rule.mistake(key, str(error)) from error

    @property
    def cost(self) -> int:
        """Cheaper checks run first, and a rejected text is spared the dearer ones."""
        return 2 if self.rule.judge else 0 if self.detectors else 1

    def run(self, cases: Sequence[Case]) -> None:
        if self.rule.judge:
            self._judge(cases)
            return
        for case in cases:
            case.findings += self._find(case.reading)

    def _find(self, reading: Reading) -> list[Finding]:
        try:
            if self.rule.function:
                answer = _within(self._timeout, partial(_ask, self.rule.function, reading.text))
                return [self._finding(span) for span in answer]
            if self._constraint:
                return self._mismatches(self._constraint, reading.text)
            text = reading.decoded
            return [
                self._finding(reading.text_span(span), detail=detector.kind)
                for detector in self.detectors
                if (matches := detector.search.find(text))
                for span in detector.confirm(lambda start, end: text[start:end], matches)
            ]
        except Exception as error:
            return [self._failure((0, len(reading.text)), error)]

    def _mismatches(self, constraint: Constraint, text: str) -> list[Finding]:
        body = text if self.rule.schema is None else text.strip(" \t\r\n")
        mismatch = constraint.check(body)
        if mismatch is None:
            return []
        start = text.index(body) + mismatch.offset
        return [self._finding((start, len(text)), detail=f"expected {mismatch.expected}")]

    def _judge(self, cases: Sequence[Case]) -> None:
        """Gathers the passages of all the cases first, so that the model takes them in full batches."""
        assert self.rule.judge
        suspects = [list(self._suspects(case)) for case in cases]
        passages = {passage for found in suspects for _, passages in found for passage in passages}
        scores = self._score(self.rule.judge, passages)
        threshold = DEFAULT_THRESHOLD if self.rule.threshold is None else self.rule.threshold
        for case, found in zip(cases, suspects, strict=True):
            for suspect, its_passages in found:
                results = [scores[passage] for passage in its_passages]
                errors = [result for result in results if isinstance(result, Exception)]
                if errors:
                    case.findings.append(self._failure(suspect.span, errors[0]))
                    continue
                score = max(result for result in results if not isinstance(result, Exception))
                case.scores[self.rule.name] = max(score, case.scores.get(self.rule.name, 0.0))
                if score >= threshold:
                    case.findings.append(self._finding(suspect.span, score, suspect.detail))

    def _suspects(self, case: Case) -> Iterator[tuple[Finding, list[str]]]:
        """Each finding that the judge may confirm, with the passages it reads to decide."""
        reading = case.reading
        # The judge may be a remote service, so it is never shown what the reader will not be.
        hidden = [reading.decoded_span(found.span) for found in case.findings if found.action == "redact"]
        text = blank(reading.decoded, hidden) if hidden else reading.decoded
        if not self.detectors:
            for start, end in windows(text):
                if passage := text[start:end].strip():
                    yield self._finding(reading.text_span((start, end))), [passage]
            return
        matches = self._find(reading)
        if matches and matches[0].error:
            case.findings += matches
            return
        sentences = sentences_around(text, [reading.decoded_span(match.span) for match in matches])
        for match, (start, end) in zip(matches, sentences, strict=True):
            sentence = text[start:end]
            yield match, [sentence[first:last].strip() for first, last in windows(sentence)]

    def _score(self, statement: str, passages: set[str]) -> dict[str, float | Exception]:
        assert self._load_judge
        # Passages of like length share a batch, so that little of it is padding.
        ordered = sorted(passages, key=lambda passage: (len(passage), passage))
        scores: dict[str, float | Exception] = {}
        for start in range(0, len(ordered), JUDGE_BATCH):
            batch = ordered[start : start + JUDGE_BATCH]
            try:
                # Loading may mean a download, and is not counted against the timeout.
                answers = _within(self._timeout, partial(self._load_judge().scores, statement, batch))
                if len(answers) != len(batch) or not all(0 <= answer <= 1 for answer in answers):
                    raise CheckError("the judge must give one score from 0 to 1 for each text")
            except Exception as error:
                # A judge that is down would make every later batch wait as long.
                return scores | dict.fromkeys(ordered[start:], error)
            scores.update(zip(batch, map(float, answers), strict=True))
        return scores

    def _finding(self, span: Span, score: float = 1.0, detail: str | None = None) -> Finding:
        return Finding(self.rule.name, self.rule.action, span, score, self.rule.on, detail)

    def _failure(self, span: Span, error: Exception) -> Finding:
        # Another library's message may quote the text, so only its type is kept.
        cause = str(error) if isinstance(error, CheckError) else f"the check raised {type(error).__name__}"
        return Finding(self.rule.name, self.rule.action, span, on=self.rule.on, error=cause)


def _detectors(rule: Rule) -> list[Detector]:
    if rule.regex:
        return [Detector(_search_for(rule.regex))]
    if rule.phrases:
        phrases = Phrases(list(rule.phrases), rule.match or "word", bool(rule.case_sensitive))
        return [Detector(phrase_search(phrases))]
    if not rule.pii:
        return []
    try:
        from handrail.guards.pii import candidates
    except ImportError as error:
        raise rule.mistake("pii", f"needs {error.name}; install Handrail with its `guards` extra") from error
    kinds = {kind: candidates(kind, rule) for kind in rule.pii}
    return [Detector(_search_for(pattern), kind, validate) for kind, (pattern, validate) in kinds.items()]


def _search_for(pattern: str) -> Search:
    tree = RegexReader(pattern, marks_lazy=True).read()
    if tree.min_length == 0:
        raise ConstraintError("the regex can match with no characters, which would leave no span to act on")
    return regex_search(tree)


def _ban(rule: Rule) -> Constraint:
    if rule.regex:
        return ban(patterns=[rule.regex], match="substring", case_sensitive=True)
    return ban(rule.phrases or (), match=rule.match or "word", case_sensitive=bool(rule.case_sensitive))


def _ask(function: Callable[[str], bool | Iterable[Span]], text: str) -> list[Span]:
    answer = function(text)
    if isinstance(answer, bool | np.bool_):
        return [(0, len(text))] if answer else []
    if isinstance(answer, str) or not isinstance(answer, Iterable):
        raise CheckError(f"the function must return True, False or spans, not {type(answer).__name__}")
    spans = [(operator.index(start), operator.index(end)) for start, end in answer]
    if not all(0 <= start < end <= len(text) for start, end in spans):
        raise CheckError("the function returned a span that is empty or outside the text")
    return spans


def _within(seconds: float, call: Callable[[], T]) -> T:
    """Runs the call on a thread of its own. One that overruns is abandoned, and does not delay exit."""
    future: Future[T] = Future()

    def work() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True).start()
    if not wait([future], seconds).done:
        raise CheckError(f"the check timed out after {seconds:g} s")
    return future.result()
