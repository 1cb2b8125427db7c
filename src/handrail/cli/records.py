"""Reading a table of records from JSON Lines or CSV."""

import csv
import io
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from handrail.cli.files import read_text
from handrail.errors import RequestError

Record = tuple[int, dict[str, Any]]
Scanned = tuple[int, dict[str, Any] | RequestError]


def read_records(path: Path, columns: Sequence[str]) -> list[Record]:
    """Gives each record with its line number. All must have `columns`. Blank lines are skipped."""
    records = []
    for number, record in scan_records(path, columns):
        if isinstance(record, RequestError):
            raise RequestError(f"{path}, {record}")
        records.append((number, record))
    return records


def scan_records(path: Path, columns: Sequence[str]) -> list[Scanned]:
    """As `read_records`, but a bad record is given as its error wherever the rest can still be read."""
    text = read_text(path)
    is_json = path.suffix.lower() in (".jsonl", ".ndjson", ".json") or text.lstrip().startswith("{")
    try:
        return list(_json_lines(text, columns) if is_json else _csv_rows(text, columns))
    except RequestError as error:
        raise RequestError(f"{path}, {error}") from error


def _json_lines(text: str, columns: Sequence[str]) -> Iterator[Scanned]:
    # Not str.splitlines, which also splits at characters that JSON strings may hold.
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if line.strip():
            yield number, _json_record(number, line, columns)


def _json_record(number: int, line: str, columns: Sequence[str]) -> dict[str, Any] | RequestError:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", error)
        return RequestError(f"line {number}: not JSON ({cause}); write one object on each line")
    if not isinstance(record, dict):
        return RequestError(f"line {number}: not a JSON object; write one object on each line")
    for column in columns:
        if column not in record:
            return RequestError(f"line {number}: no key {column!r}")
    return record


def _csv_rows(text: str, columns: Sequence[str]) -> Iterator[Scanned]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    spellings = {column.casefold(): column for column in columns}
    # The separator is the one that makes the first row a header with the wanted columns.
    for separator in ",;\t":
        rows = _rows(text, separator)
        try:
            _, cells = next(rows)
        except (StopIteration, RequestError):
            continue
        header = [spellings.get(cell.strip().casefold(), cell.strip()) for cell in cells]
        if all(header.count(column) == 1 for column in columns):
            break
    else:
        raise RequestError(f"first row: must be a header that names {' and '.join(map(repr, columns))} once")
    for number, cells in rows:
        if len(cells) <= max(map(header.index, columns)) or any(cells[len(header) :]):
            yield number, RequestError(f"line {number}: {len(cells)} cells, but the header has {len(header)}")
        else:
            yield number, dict(zip(header, cells, strict=False))


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True)
    number = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise RequestError(f"line {number}: not CSV ({error})") from error
