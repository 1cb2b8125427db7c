"""Real servers on loopback, and the official client."""

import re
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import httpx2
import openai

from handrail.server.listening import listen, url_of, web_server
from handrail.server.local import LocalSource
from handrail.server.service import Service
from handrail.server.settings import Settings
from handrail.server.upstream import UpstreamSource
from tests.server.parrot import parrot_model


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)


def user(text):
    return [{"role": "user", "content": text}]


def with_schema(schema):
    return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}


class Running:
    def __init__(self, url, backend=None, api_key=None):
        self.url = url
        self.backend = backend
        self.http = httpx2.Client(base_url=url, timeout=60, trust_env=False)
        self.client = openai.OpenAI(
            base_url=f"{url}/v1", api_key=api_key or "none", max_retries=0, timeout=60
        )
        self.name = backend.name if backend else "parrot"

    def ask(self, prompt, **fields):
        messages = user(prompt) if isinstance(prompt, str) else prompt
        return self.client.chat.completions.create(**{"model": self.name, "messages": messages} | fields)

    def streamed(self, prompt, **fields):
        """The completion that the client itself puts together from the chunks, and the chunks."""
        chunks = list(self.ask(prompt, stream=True, **fields))
        state = openai.lib.streaming.chat.ChatCompletionStreamState()
        for chunk in chunks:
            state.handle_chunk(chunk)
        return state.current_completion_snapshot, chunks

    def reply(self, prompt, *, stream, **fields):
        return self.streamed(prompt, **fields)[0] if stream else self.ask(prompt, **fields)

    def post(self, prompt, **fields):
        return self.http.post(
            "/v1/chat/completions", json={"model": self.name, "messages": user(prompt)} | fields
        )

    def metric(self, name):
        found = re.search(rf"^{re.escape(name)} (\S+)$", self.http.get("/metrics").text, re.MULTILINE)
        return float(found[1]) if found else 0

    def close(self):
        self.http.close()
        self.client.close()


@contextmanager
def in_thread(server, listener):
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    thread.start()
    try:
        wait_until(lambda: server.started or not thread.is_alive())
        yield url_of(listener)
    finally:
        server.should_exit = True
        thread.join()


@contextmanager
def serving(model=None, *, guard=None, upstream=None, upstream_key=None, **settings):
    settings = Settings(**{"port": 0, "compile_seconds": 5} | settings)  # the uncompiled engine is slow
    model = None if upstream else model or parrot_model()
    source = (
        UpstreamSource(upstream, upstream_key, settings) if upstream else LocalSource(model, guard, settings)
    )
    with (
        listen(settings) as listener,
        in_thread(web_server(Service(source, guard, settings)), listener) as url,
    ):
        running = Running(url, model and model.backend, settings.api_key)
        yield running
        running.close()


def start_command(*arguments, **options):
    """Starts `handrail ARGUMENTS...` in a process of its own, with the parrot in place of any model."""
    command = [sys.executable, "-m", "tests.server.parrot_command", *map(str, arguments)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)
