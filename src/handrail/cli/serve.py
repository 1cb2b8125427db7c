"""`handrail serve`"""

import gc
import os
import signal
from dataclasses import asdict, dataclass
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Annotated, Any

import typer

from handrail.cli.options import ModelOptions, with_option_groups
from handrail.cli.terminal import note
from handrail.constraints.tools.formats import find_format
from handrail.errors import RequestError
from handrail.guards import Guard
from handrail.server.settings import Settings

UPSTREAM_KEY_VARIABLE = "HANDRAIL_UPSTREAM_KEY"


def _limit(help_text: str, lowest: float = 1) -> Any:
    return typer.Option(help=help_text, min=lowest, rich_help_panel="Limits")


@dataclass
class LimitOptions:
    max_body_bytes: Annotated[int, _limit("The size of a request.")] = Settings.max_body_bytes
    max_tokens: Annotated[int, _limit("Output tokens for one request.")] = Settings.max_tokens
    max_running: Annotated[int, _limit("Requests answered at once.")] = Settings.max_running
    max_waiting: Annotated[int, _limit("Requests in the queue.", 0)] = Settings.max_waiting
    compile_seconds: Annotated[float, _limit("Time to compile a constraint.", 0.01)] = (
        Settings.compile_seconds
    )
    shutdown_seconds: Annotated[int, _limit("Time to finish requests at exit.", 0)] = (
        Settings.shutdown_seconds
    )


@with_option_groups
def serve(
    local: ModelOptions,
    limits: LimitOptions,
    upstream: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Guard this OpenAI-compatible server, and load no model."),
    ] = None,
    policy: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Guard every reply with this policy.")
    ] = None,
    host: Annotated[str, typer.Option(help="Any address but loopback needs an API key.")] = Settings.host,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = Settings.port,
    api_key: Annotated[
        str | None, typer.Option(envvar="HANDRAIL_API_KEY", help="Clients must send it.")
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A name that clients reach the server by. Repeatable."),
    ] = None,
    tool_format: Annotated[
        str | None, typer.Option(help="How the model writes calls. By default, read from its chat template.")
    ] = None,
) -> None:
    """Serve a model through OpenAI's API, with a playground at /."""
    try:
        from handrail.server.listening import listen, url_of, web_server
        from handrail.server.local import LocalSource
        from handrail.server.replies import Source
        from handrail.server.service import Service
        from handrail.server.upstream import UpstreamSource
    except ModuleNotFoundError as error:
        raise RequestError(f"{error.name} is missing: install Handrail with its `server` extra") from error
    if upstream is not None and (local != ModelOptions() or tool_format):
        raise RequestError(
            "--upstream loads no model, so it takes no --model, --device, --dtype or --tool-format"
        )
    if tool_format:
        find_format(tool_format)
    settings = Settings(
        host=host, port=port, api_key=api_key or None, allowed_hosts=tuple(allow_host or ()), **asdict(limits)
    )
    guard = Guard.from_file(policy) if policy else None
    with listen(settings) as listener:
        source: Source
        if upstream is None:
            # A thread keeps its OpenMP team until it ends, and an idle team would slow the model's own.
            with ThreadPool(1) as loader:
                source = LocalSource(loader.apply(local.load), guard, settings, tool_format)
        else:
            source = UpstreamSource(upstream, os.environ.get(UPSTREAM_KEY_VARIABLE), settings)
        server = web_server(Service(source, guard, settings))
        # What is loaded by now lives until exit, and walking it would pause every request for the collector.
        gc.collect()
        gc.freeze()
        # After a clean shutdown uvicorn raises the signal again, which would otherwise read as a crash.
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, server.handle_exit)
        note(f"serving at {url_of(listener)}")
        server.run([listener])
