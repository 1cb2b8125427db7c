"""Print the coverage and timings of engines that replayed the same cases."""

from collections import Counter
from collections.abc import Mapping, Sequence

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


def print_report(cases: Sequence[Case], runs: Mapping[str, Run]) -> None:
    print_table(f"{len(cases)} cases", {name: _coverage(cases, run) for name, run in runs.items()})
    verdicts = [{run.outcomes[index].verdict for run in runs.values()} for index in range(len(cases))]
    common = [index for index, verdict in enumerate(verdicts) if verdict == {"passed"}]
    if not any(cases[index].instances for index in common):
        print("No timings: there is no case with instances that every engine passes.")
        return
    timings = {name: _timings(run, common) for name, run in runs.items()}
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
        "vocabulary, ms": run.vocabulary_seconds * 1e3,
    }
