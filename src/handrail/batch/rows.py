"""One batch of prompts in, its rows out. The same code runs in this process and on Ray."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from handrail.constraints.base import Constraint
from handrail.errors import HandrailError, RequestError
from handrail.generation.backend import Message
from handrail.generation.batcher import Job, gather
from handrail.generation.model import Model
from handrail.generation.options import Options
from handrail.generation.result import Result
from handrail.guards import Guard, Verdict

_NO_RESULT = dict.fromkeys(["text", "value", "finish_reason", "allowed_mass", "abstention", "findings"])


class Row(NamedTuple):
    position: int
    line: int
    record: dict[str, Any] | RequestError  # or why the line could not be read


class Batch(NamedTuple):
    number: int
    rows: list[Row]


class Finished(NamedTuple):
    number: int
    lines: str  # a line of JSON for each row
    errors: int


@dataclass(frozen=True)
class Task:
    """What to do with every row. It pickles, and loads its model when it is first run."""

    load_model: Callable[[], Model]
    constraint: Constraint | None
    guard: Guard | None
    options: Options
    column: str
    system: str | None

    @cached_property
    def _model(self) -> Model:
        return self.load_model()

    def run(self, batch: Batch) -> Finished:
        # Cached prefixes move the last digits of logits, and a batch must not depend on what ran before it.
        self._model.backend.forget()
        answers = self._model.run(gather(map(self._answer, batch.rows)))
        lines = "".join(json.dumps(answer) + "\n" for answer in answers)
        return Finished(batch.number, lines, sum(answer["error"] is not None for answer in answers))

    def _answer(self, row: Row) -> Job[dict[str, Any]]:
        if isinstance(row.record, RequestError):
            return {"line": row.line, "input": None, **_NO_RESULT, "error": str(row.record)}
        source = {"line": row.line, "input": row.record}
        options = replace(self.options, seed=((self.options.seed or 0) << 32) + row.position)
        try:
            messages = self._messages(row.record[self.column])
            (result,) = yield from self._model.job(messages, self.constraint, options, guard=self.guard)
            return source | _describe(result) | {"error": None}
        except HandrailError as error:
            return source | _NO_RESULT | {"error": str(error)}

    def _messages(self, prompt: object) -> list[Message]:
        system = [] if self.system is None else [{"role": "system", "content": self.system}]
        if isinstance(prompt, str) and prompt.strip():
            return [*system, {"role": "user", "content": prompt}]
        if isinstance(prompt, list) and prompt and all(map(_is_message, prompt)):
            return [*system, *prompt]
        raise RequestError(
            f"{self.column!r} must hold some text, or messages that each have a role and content"
        )


def _is_message(message: object) -> bool:
    return isinstance(message, Mapping) and all(
        isinstance(message.get(key), str) for key in ("role", "content")
    )


def _describe(result: Result) -> dict[str, Any]:
    findings = result.verdict.findings if isinstance(result.verdict, Verdict) else ()
    return {
        "text": result.text,
        "value": to_jsonable_python(result.value, inf_nan_mode="null"),  # 1e999 is JSON, but Infinity is not
        "finish_reason": result.finish_reason,
        "allowed_mass": result.allowed_mass if result.steps else None,
        "abstention": result.abstention,
        "findings": [asdict(finding) for finding in findings],
    }
