"""The `handrail` command. Each subcommand is one function in a module of its own."""

import io
import sys
from importlib import import_module
from typing import Annotated

import typer

from handrail.cli.terminal import note
from handrail.engine import matcher
from handrail.errors import HandrailError

# Exit statuses: 0 is success, 1 a clear "no" (a mismatch, an abstention), 2 an error.
ERROR_STATUS = 2

COMMANDS = ["generate", "check", "explain", "classify", "guard", "guard-eval", "serve", "batch"]


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        build = "not compiled" if matcher.__file__.endswith(".py") else "compiled"
        print(f"handrail {version('handrail')} ({build})")
        raise typer.Exit


def _root(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Make a language model's output obey rules, and see what that did to the answer."""


def _app(arguments: list[str]) -> typer.Typer:
    """Holds only the command that was asked for, if one was, so that the others' imports cost nothing."""
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback()(_root)
    for command in [first for first in arguments[:1] if first in COMMANDS] or COMMANDS:
        name = command.replace("-", "_")
        app.command(command)(getattr(import_module(f"handrail.cli.{name}"), name))
    return app


def main() -> None:
    """Runs the command line. A `HandrailError` or `OSError` from any command ends as one line."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a locale's own encoding may lack a model's characters
    try:
        _app(sys.argv[1:])(prog_name="handrail")
    except (HandrailError, OSError) as error:
        note(f"error: {error}")
        sys.exit(ERROR_STATUS)
