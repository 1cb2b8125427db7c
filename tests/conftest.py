import io
import sys
from typing import NamedTuple

import pytest

from handrail.cli import main


class Outcome(NamedTuple):
    status: int
    stdout: str
    stderr: str


@pytest.fixture
def run_cli(monkeypatch, capsys):
    """Runs `handrail ARGUMENTS...` in this process."""

    def run(*arguments, stdin=""):
        monkeypatch.setattr(sys, "argv", ["handrail", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        with pytest.raises(SystemExit) as stopped:
            main()
        return Outcome(stopped.value.code, *capsys.readouterr())

    return run
