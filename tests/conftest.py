import gc
import io
import sys
from typing import NamedTuple

import pytest

from handrail.cli import main
from handrail.generation.loading import load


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
        gc.unfreeze()
        return Outcome(stopped.value.code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def smol_model():
    """The small real model, loaded once. Tests that use it are marked `model`."""
    return load("HuggingFaceTB/SmolLM2-135M-Instruct", device="cpu")
