"""`handrail explain`"""

import codecs
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from handrail.cli.commands import option
from handrail.cli.constraint_options import ConstraintOptions
from handrail.cli.generate import report_outcome
from handrail.cli.options import DecodingOptions, ModelOptions, PromptOptions
from handrail.cli.terminal import printable, write
from handrail.errors import RequestError
from handrail.generation.explanation import LEVEL_BOUNDS, Explanation, level
from handrail.generation.fields import Field
from handrail.generation.trace import Candidate, Step

_STYLES = ("", "black on #fdf3c4", "black on #fdd287", "black on #f79a62", "white on #b92d2b")
_WEAKEST_SHOWN = 8


def explain(
    asked: PromptOptions,
    rules: ConstraintOptions,
    source: ModelOptions,
    decoding: DecodingOptions,
    as_json: Annotated[bool, option("Print the whole trace as JSON.", "--json")] = False,
    html: Annotated[Path | None, option("Also write a report with bar charts.", metavar="FILE")] = None,
) -> None:
    constraint, messages = rules.build(), asked.messages()
    if html is not None and not html.parent.is_dir():
        raise RequestError(f"cannot write {html}: there is no folder {html.parent}")
    explanation = source.load().explain(messages, constraint, **asdict(decoding))
    if as_json:
        write(json.dumps(explanation.to_json()) + "\n")
    else:
        console = Console()
        for part in _view(explanation):
            console.print(part, end="\n\n" if isinstance(part, Text) else "")
    if html is not None:
        html.write_text(explanation.to_html(), encoding="utf-8")
    report_outcome(explanation.result)


def _view(explanation: Explanation) -> Iterator[RenderableType]:
    result, parts_at = explanation.result, explanation.parts_at
    yield _coloured(result.steps, parts_at)
    legend = Text(f"Allowed mass, {_percent(result.allowed_mass)} in all:")
    for bound, style in zip(LEVEL_BOUNDS, _STYLES[1:], strict=True):
        legend.append(" ").append(f" under {bound:.0%} ", style)
    yield legend
    yield _weakest_steps(result.steps)
    if any(result.fields):
        yield _fields(result.fields)
    if explanation.unconstrained is not None:
        heading = "the same" if parts_at is None else f"they part at step {parts_at}, underlined"
        yield Text(f"With no constraint: {heading}", "bold")
        yield _coloured(explanation.unconstrained.steps, parts_at)


def _coloured(steps: Sequence[Step], parts_at: int | None) -> Text:
    decoder = codecs.getincrementaldecoder("utf-8")()
    text = Text()
    for index, step in enumerate(steps):
        piece = "∎" if step.is_end else printable(decoder.decode(step.token))
        text.append(piece, _STYLES[level(step.allowed_mass)] + " underline" * (index == parts_at))
    return text


def _weakest_steps(steps: Sequence[Step]) -> Table:
    table = _table("Weakest steps", "step", "token", "raw", "masked", "allowed mass", "the model wanted")
    for index, step in sorted(enumerate(steps), key=lambda item: item[1].allowed_mass)[:_WEAKEST_SHOWN]:
        wanted = step.banned_choice
        table.add_row(
            str(index),
            _token(step),
            _percent(step.raw_probability),
            _percent(step.masked_probability),
            _mass(step.allowed_mass),
            _token(wanted).append(f" {_percent(wanted.raw_probability)}") if wanted else "",
        )
    return table


def _fields(fields: Mapping[str, Field]) -> Table:
    table = _table("Fields", "field", "value", "confidence", "allowed mass")
    for pointer, field in fields.items():
        name, value = Text(printable(pointer)), Text(printable(field.text))
        table.add_row(name, value, _percent(field.confidence), _mass(field.allowed_mass))
    return table


def _table(title: str, *headings: str) -> Table:
    return Table(*headings, title=title, title_justify="left", title_style="bold", box=box.SIMPLE_HEAD)


def _token(candidate: Candidate) -> Text:
    return Text("(end)" if candidate.is_end else repr(candidate.text))


def _mass(allowed_mass: float) -> Text:
    return Text(_percent(allowed_mass), _STYLES[level(allowed_mass)])


def _percent(probability: float) -> str:
    return f"{100 * probability:.3g}%"
