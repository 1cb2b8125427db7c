"""`handrail guard-eval`: score a policy on labelled texts."""

import json
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from handrail.cli.commands import argument, option
from handrail.cli.guard import PolicyArgument, SideOption, load_guard
from handrail.cli.records import read_records
from handrail.cli.terminal import write
from handrail.errors import RequestError
from handrail.guards import Guard, Rule
from handrail.guards.evaluation import FOLDS, Evaluation, Example, evaluate

_LABELS = {
    "true": True,
    "yes": True,
    "1": True,
    "1.0": True,
    "false": False,
    "no": False,
    "0": False,
    "0.0": False,
}
_PLOT_SUFFIXES = (".png", ".svg", ".pdf")
_MISSES_SHOWN = 10


def guard_eval(
    policy: PolicyArgument,
    data: Annotated[Path, argument("Labelled texts, as JSON Lines or CSV.")],
    text_column: Annotated[str, option("The key or column that holds the text.")] = "text",
    label_column: Annotated[str, option("The one that is true for a violation.")] = "violates",
    on: SideOption = "output",
    plot: Annotated[Path | None, option("Save a precision-recall plot (PNG, SVG or PDF).")] = None,
    as_json: Annotated[bool, option("Print the report as JSON.", "--json")] = False,
) -> None:
    from rich.console import Console
    from rich.progress import track

    if plot:
        _check_plot(plot)
    checker = load_guard(policy, on)
    examples = _read_examples(data, text_column, label_column)
    progress = track(
        examples.values(),
        "Checking",
        console=Console(stderr=True),
        transient=True,
        disable=not sys.stderr.isatty(),
    )
    evaluation = evaluate(checker, progress, on)
    report = _report(evaluation, examples, [rule for rule in checker.rules if rule.on == on])
    write(json.dumps(report, indent=2) + "\n" if as_json else _in_words(report))
    if plot:
        from handrail.guards.plot import save_plot

        save_plot(evaluation, plot)


def _check_plot(path: Path) -> None:
    """Fails before the texts are judged, not after."""
    if path.suffix.lower() not in _PLOT_SUFFIXES:
        raise RequestError(f"--plot must end in one of {', '.join(_PLOT_SUFFIXES)}")
    if not path.parent.is_dir():
        raise RequestError(f"--plot: there is no folder {path.parent}")
    if find_spec("matplotlib") is None:
        raise RequestError("--plot needs matplotlib; install Handrail with its `guards` extra")


def _read_examples(path: Path, text_column: str, label_column: str) -> dict[int, Example]:
    """The examples by line number."""
    examples = {}
    for line, record in read_records(path, [text_column, label_column]):
        text, label = record[text_column], _LABELS.get(str(record[label_column]).strip().lower())
        if not isinstance(text, str):
            raise RequestError(f"{path}, line {line}: {text_column!r} must be a string")
        if label is None:
            raise RequestError(
                f"{path}, line {line}: {label_column!r} is {record[label_column]!r}; "
                "write true or false, yes or no, or 1 or 0"
            )
        examples[line] = Example(text, label)
    return examples


def _report(evaluation: Evaluation, examples: dict[int, Example], rules: list[Rule]) -> dict[str, Any]:
    tally = evaluation.tally
    median, slow = np.percentile([outcome.seconds * 1000 for outcome in evaluation.outcomes], [50, 95])
    suggestions = {rule: evaluation.suggest(rule) for rule in evaluation.judge_rules}
    lines = list(examples)
    misses = {lines[index]: evaluation.outcomes[index] for index in evaluation.worst_misses(_MISSES_SHOWN)}
    return {
        "texts": len(examples),
        **tally._asdict(),
        "precision": tally.precision,
        "recall": tally.recall,
        "f1": tally.f1,
        "latency_ms": {"median": float(median), "p95": float(slow)},
        "thresholds": {rule: found and found._asdict() for rule, found in suggestions.items()},
        "worst_misses": [
            {
                "line": line,
                "violates": outcome.violates,
                "score": outcome.score,
                "rules": sorted({finding.rule for finding in outcome.verdict.findings}),
                "text": _redacted(examples[line].text, rules),
            }
            for line, outcome in misses.items()
        ],
    }


def _redacted(text: str, rules: list[Rule]) -> str:
    """A report gets passed around, so what the policy redacts stays out of it."""
    redacting = [rule for rule in rules if rule.action == "redact"]
    return Guard(redacting).check(text, on=redacting[0].on).text if redacting else text


def _in_words(report: dict[str, Any]) -> str:
    lines = [
        "{texts} texts: {caught} caught, {missed} missed, {false_alarms} false alarms".format(**report),
        "precision {precision:.3f}, recall {recall:.3f}, F1 {f1:.3f}".format(**report),
        "latency: median {median:.2f} ms, p95 {p95:.2f} ms".format(**report["latency_ms"]),
    ]
    for rule, found in report["thresholds"].items():
        advice = f"no threshold to suggest with fewer than {FOLDS} texts of each label"
        if found:
            advice = "suggested threshold {threshold} (cross-validated F1 {held_out_f1:.3f})".format(**found)
        lines.append(f"{rule}: {advice}")
    if report["worst_misses"]:
        lines.append("\nWorst misses:")
    for miss in report["worst_misses"]:
        kind = "missed" if miss["violates"] else f"false alarm from {', '.join(miss['rules'])}"
        lines.append(f"  line {miss['line']}, {kind}, score {miss['score']:.2f}: {miss['text'][:200]!r}")
    return "\n".join(lines) + "\n"
