"""`handrail serve`"""

import gc
import os
import signal
from dataclasses import asdict, dataclass
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Annotated

import click

from handrail.cli.commands import Declaration, option
from handrail.cli.options import ModelOptions
from handrail.cli.terminal import note
from handrail.constraints.tools.formats import find_format
from handrail.errors import RequestError
from handrail.guards import Guard
from handrail.server.settings import Settings

UPSTREAM_KEY_VARIABLE = "HANDRAIL_UPSTREAM_KEY"


def _limit(help_text: str, lowest: int = 1) -> Declaration:
    return option(help_text, section="Limits", type=click.IntRange(lowest))


@dataclass
class LimitOptions:
    max_body_bytes: Annotated[int, _limit("The size of a request.")] = Settings.max_body_bytes
    max_tokens: Annotated[int, _limit("Output tokens for one request.")] = Settings.max_tokens
    max_running: Annotated[int, _limit("Requests answered at once.")] = Settings.max_running
    max_waiting: Annotated[int, _limit("Requests in the queue.", 0)] = Settings.max_waiting
    compile_seconds: Annotated[
        float, option("Time to compile a constraint.", section="Limits", type=click.FloatRange(0.01))
    ] = Settings.compile_seconds
    shutdown_seconds: Annotated[int, _limit("Time to finish requests at exit.", 0)] = (
        Settings.shutdown_seconds
    )


def serve(
    local: ModelOptions,
    limits: LimitOptions,
    upstream: Annotated[
        str | None, option("Guard this OpenAI-compatible server, and load no model.", metavar="URL")
    ] = None,
    policy: Annotated[Path | None, option("Guard every reply with this policy.", metavar="FILE")] = None,
    host: Annotated[str, option("Any address but loopback needs an API key.")] = Settings.host,
    port: Annotated[int, option("0 takes any free port.", type=click.IntRange(0, 65535))] = Settings.port,
    api_key: Annotated[str | None, option("Clients must send it.", envvar="HANDRAIL_API_KEY")] = None,
    allow_host: Annotated[
        tuple[str, ...], option("A name that clients reach the server by. Repeatable.", metavar="NAME")
    ] = (),
    tool_format: Annotated[
        str | None, option("How the model writes calls. By default, read from its chat template.")
    ] = None,
) -> None:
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
        host=host, port=port, api_key=api_key or None, allowed_hosts=allow_host, **asdict(limits)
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
