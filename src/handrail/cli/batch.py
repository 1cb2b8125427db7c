"""`handrail batch`"""

import hashlib
import pickle
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from rich import progress
from rich.console import Console

from handrail.batch.progress import keep_progress
from handrail.batch.rows import Batch, Finished, Row, Task
from handrail.cli.options import ConstraintOptions, DecodingOptions, ModelOptions, with_option_groups
from handrail.cli.records import scan_records
from handrail.cli.terminal import note
from handrail.errors import RequestError
from handrail.generation.options import Options
from handrail.guards import Guard


@with_option_groups
def batch(
    prompts: Annotated[Path, typer.Argument(help="JSON Lines or CSV.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="Where the JSON Lines go.")],
    rules: ConstraintOptions,
    source: ModelOptions,
    decoding: DecodingOptions,
    column: Annotated[str, typer.Option(help="The key or column that holds each prompt.")] = "prompt",
    system: Annotated[str | None, typer.Option(help="A system message for every row.")] = None,
    policy: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Guard every row with this policy.")
    ] = None,
    batch_size: Annotated[int, typer.Option(min=1, help="Rows that run, and are saved, together.")] = 16,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an existing output.")] = False,
    ray: Annotated[
        bool, typer.Option("--ray", help="Run on Ray: at RAY_ADDRESS, or on this machine.")
    ] = False,
    workers: Annotated[
        int | None, typer.Option(min=1, help="For Ray. By default one a GPU, or else 2.")
    ] = None,
) -> None:
    """Answer every prompt in a file. Run the same command again to resume. Exits with 1 if any row failed."""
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
        raise typer.Exit(1)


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
