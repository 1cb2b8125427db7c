"""The finished batches of a run, kept beside its output until that is written.

They are in SQLite, so that a kill at any moment loses no finished batch and leaves no half of one.
"""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from handrail.batch.rows import Finished
from handrail.errors import RequestError


class Progress:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def numbers(self) -> set[int]:
        return {number for (number,) in self._database.execute("SELECT number FROM batches")}

    def errors(self) -> int:
        return int(self._database.execute("SELECT total(errors) FROM batches").fetchone()[0])

    def add(self, batch: Finished) -> None:
        self._database.execute("INSERT OR IGNORE INTO batches VALUES (?, ?, ?)", batch)


@contextmanager
def keep_progress(output: Path, fingerprint: str, *, overwrite: bool) -> Iterator[Progress]:
    """Takes up an earlier run with the same fingerprint. If the block ends well, the output appears whole."""
    _require_free(output, overwrite)
    path = output.with_name(output.name + ".progress")
    try:
        with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as database:
            _claim(database, path, fingerprint, overwrite)
            yield Progress(database)
            _publish(database, output, overwrite)
    except sqlite3.Error as error:
        cause = "another run is using it" if error.sqlite_errorcode == sqlite3.SQLITE_BUSY else error
        raise RequestError(f"cannot keep progress in {path}: {cause}") from error
    path.unlink()


def _require_free(output: Path, overwrite: bool) -> None:
    if output.exists() and not output.is_file():
        raise RequestError(f"{output} is not a regular file")
    if output.exists() and not overwrite:
        raise RequestError(f"{output} exists; give --overwrite to replace it")


def _claim(database: sqlite3.Connection, path: Path, fingerprint: str, overwrite: bool) -> None:
    database.execute("PRAGMA locking_mode = EXCLUSIVE")  # the lock lasts as long as the process
    database.execute("BEGIN EXCLUSIVE")
    database.execute("CREATE TABLE IF NOT EXISTS batches (number INTEGER PRIMARY KEY, lines, errors)")
    database.execute("CREATE TABLE IF NOT EXISTS run (fingerprint)")
    if database.execute("SELECT fingerprint FROM run").fetchone() != (fingerprint,):
        if Progress(database).numbers() and not overwrite:
            raise RequestError(
                f"{path} holds part of a run with other prompts or options; "
                "run that again to finish it, or give --overwrite to start afresh"
            )
        database.execute("DELETE FROM batches")
        database.execute("DELETE FROM run")
        database.execute("INSERT INTO run VALUES (?)", [fingerprint])
    database.execute("COMMIT")


def _publish(database: sqlite3.Connection, output: Path, overwrite: bool) -> None:
    target = output.resolve()  # a link keeps pointing at the output
    with TemporaryDirectory(dir=target.parent, prefix=".handrail-") as folder:
        whole = Path(folder, target.name)
        with whole.open("w", encoding="utf-8", newline="") as file:
            file.writelines(
                lines for (lines,) in database.execute("SELECT lines FROM batches ORDER BY number")
            )
            file.flush()
            os.fsync(file.fileno())
        _require_free(output, overwrite)
        if target.exists():
            shutil.copymode(target, whole)
        whole.replace(target)
