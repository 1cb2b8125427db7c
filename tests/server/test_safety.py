"""Who gets in, the limits, and how requests are kept from harming one another."""

import json
import logging
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import openai
import pytest

from handrail.errors import LimitError
from handrail.server import worker
from tests.server.running import Running, serving, start_command, user, wait_until, with_schema

SLOW_SCHEMA = {"properties": {f"k{index}": {"pattern": f"^[a-z]{{3}}{index}$"} for index in range(20_000)}}
SLOW_SCHEMA["required"] = list(SLOW_SCHEMA["properties"])


@pytest.fixture(scope="module")
def tight():
    with serving(max_running=1, max_waiting=1, max_body_bytes=1000) as running:
        yield running


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1234"}, 200),
        ({"Host": "[::1]:1234"}, 200),
        ({"Host": "localhost:1234", "Origin": "http://localhost:1234"}, 200),
        ({"Host": "site.example"}, 403),
        ({"Host": "localhost.site.example"}, 403),
        ({"Host": "site.example", "Origin": "http://site.example"}, 403),
        ({"Origin": "https://site.example"}, 403),
        ({"Host": "localhost:1234", "Origin": "http://localhost:3000"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_foreign_hosts_and_origins_are_refused(server, headers, status):
    body = {"messages": user("hi")}
    assert server.http.post("/v1/chat/completions", json=body, headers=headers).status_code == status
    assert server.http.get("/", headers=headers).status_code == status


def test_an_api_key():
    with serving(api_key="sesame", allowed_hosts=("models.example",)) as server:
        assert server.ask("hi", extra_headers={"Host": "models.example"}).choices[0].message.content == "hi"
        with pytest.raises(openai.AuthenticationError):
            server.client.with_options(api_key="sesam").models.list()
        assert server.http.get("/v1/models", headers={"Authorization": b"Bearer \xe9"}).status_code == 401
        paths = ["/health", "/", "/static/trace.js", "/metrics", "/static/..%2Fmetrics"]
        assert [server.http.get(path).status_code for path in paths] == [200, 200, 200, 401, 404]


def test_the_body_has_a_limit(tight):
    assert tight.post("x" * 1000).json()["error"]["code"] == "request_too_large"
    chunked = tight.http.post("/v1/chat/completions", content=iter([b" " * 600] * 2))
    assert chunked.status_code == 413


def test_the_queue_has_a_limit(tight):
    tight.backend.is_open.clear()
    with ThreadPoolExecutor() as pool:
        try:
            replies = [pool.submit(tight.post, "hi") for _ in range(2)]
            wait_until(
                lambda: (
                    tight.metric("handrail_requests_running")
                    == tight.metric("handrail_requests_waiting")
                    == 1
                )
            )
            with pytest.raises(openai.RateLimitError):
                tight.ask("hi")
            assert tight.http.get("/health").json() == {"status": "ok"}
        finally:
            tight.backend.is_open.set()
        assert [reply.result().status_code for reply in replies] == [200, 200]


def test_a_client_that_hangs_up_stops_its_work(tight, stream):
    body = json.dumps({"messages": user("~"), "stream": stream, "max_tokens": 2000})
    head = f"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
    tight.backend.widths.clear()
    with socket.create_connection(("127.0.0.1", urlsplit(tight.url).port)) as connection:
        connection.sendall((head + body).encode())
        wait_until(lambda: tight.backend.widths)
    wait_until(lambda: tight.metric("handrail_requests_running") == 0)
    tight.ask("hi")
    assert len(tight.backend.widths) < 1000
    assert tight.backend.widths[-3:] == [1, 1, 1]  # the next request had the model to itself


def test_concurrent_requests_share_passes(server):
    server.backend.is_open.clear()
    with ThreadPoolExecutor(8) as pool:
        try:
            replies = [pool.submit(server.ask, f"reply {index} ~", max_tokens=40) for index in range(8)]
            wait_until(lambda: server.metric("handrail_requests_running") == 8)
        finally:
            server.backend.widths.clear()
            server.backend.is_open.set()
        texts = [reply.result().choices[0].message.content for reply in replies]
    assert texts == [f"reply {index} ".ljust(40, "x") for index in range(8)]
    assert max(server.backend.widths) == 8


def test_a_slow_schema_is_refused_and_never_built_in_the_server(monkeypatch):
    with serving(compile_seconds=0.1) as server:
        with monkeypatch.context() as patched:
            patched.delattr("handrail.server.rules.Rules.build")
            for _ in range(2):
                with pytest.raises(openai.BadRequestError, match=r"over 0\.1 s to compile"):
                    server.ask("hi", response_format=with_schema(SLOW_SCHEMA))
        completion = server.ask("hi", extra_body={"structured_outputs": {"choice": ["ho"]}})
        assert completion.choices[0].message.content == "ho"


def test_a_job_that_is_slow_at_every_step_is_ended(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(time, "thread_time", lambda: clock[0])

    def steps_taken(seconds_each):
        def job():
            for _ in range(1000):
                clock[0] += seconds_each
                yield ["a need"]

        metered = worker._metered(job())
        next(metered)
        return sum(1 for _ in range(999) if metered.send([["a row"]]))

    assert steps_taken(worker.SECONDS_PER_ROW / 2) == 999
    with pytest.raises(LimitError, match="too long"):
        steps_taken(worker.SECONDS_PER_ROW * 2)


def test_a_crash_is_a_500_that_logs_no_prompt(server, monkeypatch, caplog):
    def crash(messages, tools):
        raise ValueError(messages)

    caplog.set_level(logging.INFO)
    secret = "a private matter"
    with monkeypatch.context() as patched:
        patched.setattr(server.backend, "encode_chat", crash)
        response = server.post(secret)
    assert (response.status_code, response.json()["error"]["type"]) == (500, "server_error")
    assert "ValueError" in caplog.text
    assert secret not in caplog.text + response.text
    assert server.post("hi").status_code == 200


def test_metrics(server):
    names = ['handrail_requests_total{status="200"}', 'handrail_tokens_total{kind="completion"}']
    before = [server.metric(name) for name in names]
    server.ask("four")
    wait_until(lambda: [server.metric(name) for name in names] == [before[0] + 1, before[1] + 5])


def test_the_command_finishes_its_requests_at_a_signal_and_logs_nothing():
    with start_command("serve", "--port", 0, "--shutdown-seconds", 2) as process:
        try:
            server = Running(process.stderr.readline().removeprefix("serving at ").strip())
            short, endless = (server.ask("private~", stream=True, max_tokens=count) for count in (40, 2000))
            process.send_signal(signal.SIGTERM)
            assert list(short)[-1].choices[0].finish_reason == "length"
            with pytest.raises(openai.APIError, match="shutting down"):
                list(endless)
            assert process.wait(30) == 0
            log = process.stderr.read()
            assert "private" not in log
            assert "Traceback" not in log
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--host", "0.0.0.0"], "needs a key"),
        (["--host", ""], "needs a key"),
        (["--host", "::", "--api-key", ""], "needs a key"),
        (["--upstream", "http://127.0.0.1:1", "--model", "other"], "loads no model"),
        (["--tool-format", "other"], "unknown tool-call format"),
        (["--policy", "missing.toml"], "missing.toml"),
    ],
)
def test_the_command_refuses_before_it_loads_a_model(run_cli, monkeypatch, arguments, message):
    monkeypatch.delenv("HANDRAIL_API_KEY", raising=False)
    outcome = run_cli("serve", *arguments)
    assert outcome.status == 2
    assert message in outcome.stderr


def test_a_port_in_use(run_cli, server):
    outcome = run_cli("serve", "--port", urlsplit(server.url).port)
    assert outcome.status == 2
    assert "in use" in outcome.stderr
