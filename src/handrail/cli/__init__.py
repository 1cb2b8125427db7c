"""The `handrail` command. Each subcommand is one function in a module of its own."""

import sys
from importlib.metadata import version
from typing import Annotated

import typer

from handrail.cli.terminal import note
from handrail.errors import HandrailError

# Exit statuses: 0 is success, 1 a clear "no" (a mismatch, an abstention), 2 an error.
ERROR_STATUS = 2

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"handrail {version('handrail')}")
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
    try:
        app(prog_name="handrail")
    except (HandrailError, OSError) as error:
        note(f"error: {error}")
        sys.exit(ERROR_STATUS)
