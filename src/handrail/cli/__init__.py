"""The `handrail` command. Each subcommand is one function in a module of its own."""

import gc
import io
import sys
from importlib import import_module

import click

from handrail.cli.commands import command
from handrail.cli.terminal import note
from handrail.engine import matcher
from handrail.errors import HandrailError

# Exit statuses: 0 is success, 1 a clear "no" (a mismatch, an abstention), 2 an error.
ERROR_STATUS = 2
INTERRUPTED_STATUS = 130

SUMMARIES = {
    "generate": "Write an output that meets a constraint. Only the output goes to standard output.",
    "check": "Say whether a text meets a constraint and, if not, where it fails. Needs no model.",
    "explain": "Show what the mask did to an output, and where it parts from the unconstrained one.",
    "classify": "Give the probability that the model's whole reply is each label, likeliest first.",
    "guard": "Print what a policy lets be shown of each text. Exits with 1 if any did not pass.",
    "guard-eval": "Measure a policy's precision, recall and latency, and suggest thresholds for its judges.",
    "serve": "Serve a model through OpenAI's API, with a playground at /.",
    "batch": "Answer every prompt in a file. Run the same command again to resume. "
    "Exits with 1 if any row failed.",
}


class _Commands(click.Group):
    """Lists the commands by their summaries, and imports only the one that is run."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUMMARIES)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if (name := args[0]) in SUMMARIES:
            module = name.replace("-", "_")
            function = getattr(import_module(f"handrail.cli.{module}"), module)
            self.add_command(command(name, function, SUMMARIES[name]))
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # Click would exit with 1, which reads as a "no"
            ctx.exit(INTERRUPTED_STATUS)


def _print_version(context: click.Context, _option: click.Parameter, asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        build = "not compiled" if matcher.__file__.endswith(".py") else "compiled"
        print(f"handrail {version('handrail')} ({build})")
        context.exit()


@click.group(
    cls=_Commands,
    commands=[click.Command(name, short_help=summary) for name, summary in SUMMARIES.items()],
    context_settings={"max_content_width": 120},
)
@click.option(
    "--version", is_flag=True, expose_value=False, callback=_print_version, help="Show the version."
)
def _root() -> None:
    """Make a language model's output obey rules, and see what that did to the answer."""


def main() -> None:
    """Runs the command line. A `HandrailError` or `OSError` from any command ends as one line."""
    gc.freeze()  # the modules live until exit, where walking them would add a tenth to a short command
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a locale's own encoding may lack a model's characters
    try:
        _root(prog_name="handrail")
    except (HandrailError, OSError) as error:
        note(f"error: {error}")
        sys.exit(ERROR_STATUS)
