"""Print the coverage and timings of engines that replayed the same cases."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from benchmarks.replay import FAULTS, Case, Run

BASELINE = "llguidance"


def print_table(title: str, columns: Mapping[str, Mapping[str, str]]) -> None:
    """Print columns, each a mapping from row label to cell, as a Markdown table."""
    labels = next(iter(columns.values()))
    rows = [[title, *columns], ["---"] * (len(columns) + 1)]
    rows += [[label, *(column[label] for column in columns.values())] for label in labels]
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    for row in rows:
        print("|", " | ".join(map(str.ljust, row, widths)), "|")
    print()


def print_report(cases: Sequence[Case], runs: Mapping[str, Run], chart: Path | None = None) -> None:
    print_table(f"{len(cases)} cases", {name: _coverage(cases, run) for name, run in runs.items()})
    verdicts = [{run.outcomes[index].verdict for run in runs.values()} for index in range(len(cases))]
    common = [index for index, verdict in enumerate(verdicts) if verdict == {"passed"}]
    if not any(cases[index].instances for index in common):
        print("No timings: there is no case with instances that every engine passes.")
        return
    timings = {name: _timings(run, common) for name, run in runs.items()}
    if chart:
        _draw(chart, cases, runs, timings)
    cells = {
        name: {label: f"{value:,.1f}" for label, value in column.items()} for name, column in timings.items()
    }
    print_table(f"on the {len(common)} that all pass", cells)
    if BASELINE in timings and len(timings) > 1:
        baseline = timings.pop(BASELINE)
        ratios = {
            name: {label.partition(",")[0]: f"{baseline[label] / column[label]:.3g}x" for label in column}
            for name, column in timings.items()
        }
        print_table(f"speed relative to {BASELINE}", ratios)


def _coverage(cases: Sequence[Case], run: Run) -> dict[str, str]:
    counts = Counter(outcome.verdict for outcome in run.outcomes)
    seconds, name = max(
        (outcome.seconds, case.name) for case, outcome in zip(cases, run.outcomes, strict=True)
    )
    return {
        "passed": f"{counts['passed']} ({counts['passed'] / len(cases):.1%})",
        **{fault: str(counts[fault]) for fault in reversed(FAULTS)},
        "slowest case": name,
        "slowest case, s": f"{seconds:.2f}",
    }


def _timings(run: Run, indices: list[int]) -> dict[str, float]:
    steps = np.concatenate([run.outcomes[index].steps_ns for index in indices]) / 1e3
    first_masks = np.array([run.outcomes[index].first_mask_ns for index in indices]) / 1e3
    return {
        "step mean, µs": steps.mean(),
        "step median, µs": np.median(steps),
        "step p99, µs": np.percentile(steps, 99),
        "first mask median, µs": np.median(first_masks),
        "first mask p99, µs": np.percentile(first_masks, 99),
        "request mean, µs": (steps.sum() + first_masks.sum()) / len(indices),
        "vocabulary, ms": run.vocabulary_seconds * 1e3,
    }


def _draw(
    path: Path, cases: Sequence[Case], runs: Mapping[str, Run], timings: Mapping[str, Mapping[str, float]]
) -> None:
    from matplotlib.figure import Figure

    passed = [
        100 * sum(outcome.verdict == "passed" for outcome in run.outcomes) / len(cases)
        for run in runs.values()
    ]
    panels = {"schemas passed, %": passed}
    panels |= {
        label: [column[label] for column in timings.values()]
        for label in ("step mean, µs", "first mask median, µs")
    }
    figure = Figure(figsize=(9, 0.6 + 0.35 * len(runs)), layout="constrained")
    colours = ["#1f6f5c" if name == "handrail" else "#a9b0b8" for name in runs]
    for axes, (title, values) in zip(figure.subplots(1, 3, sharey=True), panels.items(), strict=True):
        axes.bar_label(
            axes.barh(list(runs), values, color=colours),
            [f"{value:,.1f}".removesuffix(".0") if value < 100 else f"{value:,.0f}" for value in values],
            padding=3,
        )
        axes.set(xticks=[], xlim=(0, 1.25 * max(values)), ylim=(len(runs) - 0.5, -0.5))
        axes.set_title(title, loc="left", fontsize=10)
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    figure.savefig(path, dpi=130)
