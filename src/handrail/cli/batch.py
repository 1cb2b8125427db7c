"""`handrail batch`"""

import hashlib
import pickle
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import click
from rich import progress
from rich.console import Console

from handrail.batch.progress import keep_progress
from handrail.batch.rows import Batch, Finished, Row, Task
from handrail.cli.commands import argument, option
from handrail.cli.constraint_options import ConstraintOptions
from handrail.cli.options import DecodingOptions, ModelOptions
from handrail.cli.records import scan_records
from handrail.cli.terminal import note
from handrail.errors import RequestError
from handrail.generation.options import Options
from handrail.guards import Guard


def batch(
    prompts: Annotated[Path, argument("JSON Lines or CSV.")],
    output: Annotated[Path, option("Where the JSON Lines go.", "--output", "-o", metavar="FILE")],
    rules: ConstraintOptions,
    source: ModelOptions,
    decoding: DecodingOptions,
    column: Annotated[str, option("The key or column that holds each prompt.")] = "prompt",
    system: Annotated[str | None, option("A system message for every row.")] = None,
    policy: Annotated[Path | None, option("Guard every row with this policy.", metavar="FILE")] = None,
    batch_size: Annotated[
        int, option("Rows that run, and are saved, together.", type=click.IntRange(1))
    ] = 16,
    overwrite: Annotated[bool, option("Replace an existing output.")] = False,
    ray: Annotated[bool, option("Run on Ray: at RAY_ADDRESS, or on this machine.")] = False,
    workers: Annotated[
        int | None, option("For Ray. By default one a GPU, or else 2.", type=click.IntRange(1))
    ] = None,
) -> None:
    if workers and not ray:
        raise RequestError("--workers needs --ray")
    if output.suffix.lower() in (".csv", ".tsv"):
        raise RequestError(f"the output is JSON Lines; name it {output.with_suffix('.jsonl')}")
    if output.exists() and prompts.exists() and output.samefile(prompts):
        raise RequestError("the output cannot be the file of prompts")
    guard = Guard.from_file(policy) if policy else None
    task = Task(source.load, rules.build(), guard, Options(**asdict(decoding)), column, system)
    rows = _read_rows(prompts, column)
    batches = [
        Batch(number, rows[start : start + batch_size])
        for number, start in enumerate(range(0, len(rows), batch_size))
    ]
    fingerprint = hashlib.sha256(pickle.dumps((task, batches))).hexdigest()
    with keep_progress(output, fingerprint, overwrite=overwrite) as kept, _progress_bar() as bar:
        finished = kept.numbers()
        left = [each for each in batches if each.number not in finished]
        done = len(rows) - sum(len(each.rows) for each in left)
        if done:
            note(f"resuming: {done} of {len(rows)} rows were done")
        counter = bar.add_task("rows", total=len(rows), completed=done)
        outcomes: Iterator[Finished] = map(task.run, left)
        if ray and left:
            from handrail.batch.cluster import run_on_ray

            outcomes = run_on_ray(task, left, workers, wants_gpu=source.device != "cpu")
        for outcome in outcomes:
            kept.add(outcome)
            bar.advance(counter, len(batches[outcome.number].rows))
        errors = kept.errors()
    note(f"wrote {len(rows)} rows to {output}" + f"; {errors} of them hold an error" * bool(errors))
    if errors:
        sys.exit(1)


def _read_rows(path: Path, column: str) -> list[Row]:
    rows = [Row(position, *record) for position, record in enumerate(scan_records(path, [column]))]
    if not rows:
        raise RequestError(f"{path} holds no prompts")
    if all(isinstance(row.record, RequestError) for row in rows):
        raise RequestError(f"{path}, {rows[0].record}")
    return rows


def _progress_bar() -> progress.Progress:
    columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
    return progress.Progress(*columns, console=Console(stderr=True), transient=True)
