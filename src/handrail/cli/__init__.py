"""The `handrail` command. Each subcommand is one function in a module of its own."""

import io
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from handrail.cli.batch import batch
from handrail.cli.check import check
from handrail.cli.classify import classify
from handrail.cli.explain import explain
from handrail.cli.generate import generate
from handrail.cli.guard import guard
from handrail.cli.guard_eval import guard_eval
from handrail.cli.serve import serve
from handrail.cli.terminal import note
from handrail.engine import matcher
from handrail.errors import HandrailError

# Exit statuses: 0 is success, 1 a clear "no" (a mismatch, an abstention), 2 an error.
ERROR_STATUS = 2

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(generate)
app.command()(check)
app.command()(explain)
app.command()(classify)
app.command()(guard)
app.command()(guard_eval)
app.command()(serve)
app.command()(batch)


def _print_version(asked: bool) -> None:
    if asked:
        build = "not compiled" if matcher.__file__.endswith(".py") else "compiled"
        print(f"handrail {version('handrail')} ({build})")
        raise typer.Exit


@app.callback()
def _root(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Make a language model's output obey rules, and see what that did to the answer."""


def main() -> None:
    """Runs the command line. A `HandrailError` or `OSError` from any command ends as one line."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a locale's own encoding may lack a model's characters
    try:
        app(prog_name="handrail")
    except (HandrailError, OSError) as error:
        note(f"error: {error}")
        sys.exit(ERROR_STATUS)
