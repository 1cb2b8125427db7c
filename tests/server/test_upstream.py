"""What is particular to an upstream. test_guarding.py runs the policy in front of a real one."""

import json
import socket

import openai
import pytest
import uvicorn
from starlette.responses import Response

from handrail.errors import RequestError
from handrail.guards import Guard, Rule
from handrail.server.listening import listen
from handrail.server.settings import Settings
from handrail.server.upstream import UpstreamSource
from tests.server.running import in_thread, serving, wait_until

GUARD = Guard([Rule(name="codes", regex=r"Q[0-9]{4}", action="redact")])


@pytest.fixture(scope="module")
def proxy(server):
    with serving(upstream=f"{server.url}/v1", guard=GUARD) as running:
        yield running


@pytest.fixture(scope="module")
def canned():
    """A proxy whose upstream gives whichever response is set as `.response`."""

    async def app(scope, receive, send):
        running.headers = dict(scope["headers"])
        running.body = json.loads((await receive())["body"])
        await running.response(scope, receive, send)

    upstream = uvicorn.Server(uvicorn.Config(app, lifespan="off", ws="none", log_level="warning"))
    with (
        listen(Settings(port=0)) as listener,
        in_thread(upstream, listener) as url,
        serving(upstream=url, upstream_key="theirs", api_key="ours", guard=GUARD) as running,
    ):
        yield running


def events(*documents):
    return Response(
        "".join(f"data: {json.dumps(each)}\r\n\r\n" for each in documents), media_type="text/event-stream"
    )


def test_models_constraints_and_errors_pass_through(proxy):
    assert [model.id for model in proxy.client.models.list()] == ["parrot"]
    completion = proxy.ask("maybe", extra_body={"structured_outputs": {"choice": ["mayor"]}})
    assert completion.choices[0].message.content == "mayor"
    with pytest.raises(openai.BadRequestError, match="frequency_penalty"):
        proxy.ask("hi", frequency_penalty=1)


@pytest.mark.parametrize(
    "fields", [{"handrail": {"min_mass": 0.5}}, {"prompt_logprobs": 0}, {"max_tokens": 10**6}]
)
def test_what_a_proxy_cannot_honour_is_a_400(canned, fields):
    with pytest.raises(openai.BadRequestError, match=next(iter(fields))):
        canned.ask("hi", extra_body=fields)


def test_hanging_up_stops_the_upstream(server, proxy):
    left = server.metric('handrail_requests_total{status="499"}')
    with proxy.ask("~", stream=True) as chunks:
        next(chunks)
    wait_until(lambda: server.metric('handrail_requests_total{status="499"}') == left + 1)


def test_only_checked_fields_come_back(canned):
    call = {"id": "a", "function": {"name": "Q1234", "arguments": "{}"}}
    message = {"content": "hi", "reasoning_content": "it is Q1234", "tool_calls": [call], "other": "Q1234"}
    body = {"choices": [{"message": message, "finish_reason": "stop", "token_ids": "Q1234"}], "raw": "Q1234"}
    canned.response = Response(json.dumps(body))
    completion = canned.ask("hi", reasoning_effort="low", extra_body={"grammar": "g"})
    assert completion.choices[0].message.reasoning_content == "it is [REDACTED]"
    assert "Q1234" not in completion.model_dump_json()
    sent = {"model": "parrot", "messages": [{"role": "user", "content": "hi"}], "reasoning_effort": "low"}
    assert canned.body == sent | {"grammar": "g"}
    assert canned.headers[b"authorization"] == b"Bearer theirs"


@pytest.mark.parametrize(
    "response",
    [
        Response('{"error": {"message": "cannot parse Q1234"}}', 500),
        Response('{"error": {"message": "bad key Q1234"}}', 401),
        Response("<html>Q1234</html>"),
        events({"choices": [{"delta": {"content": "Q123"}}]}),
        events({"choices": [{"delta": {"content": "Q123"}}]}, {"error": {"message": "at Q1234"}}),
    ],
)
def test_a_failing_upstream_is_a_502_that_shows_none_of_its_text(canned, stream, response):
    canned.response = response
    with pytest.raises(openai.InternalServerError) as caught:
        canned.ask("hi", stream=stream)
    assert caught.value.status_code == 502
    assert "Q123" not in caught.value.response.text


def test_a_stream_that_breaks_off_ends_in_an_error(canned):
    canned.response = events({"choices": [{"delta": {"content": "so far"}}]})
    with pytest.raises(openai.APIError, match="before it was finished"):
        canned.streamed("hi")


def test_an_upstream_that_is_down():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with serving(upstream=f"http://127.0.0.1:{reserved.getsockname()[1]}") as proxy:
            assert proxy.post("hi").status_code == proxy.http.get("/v1/models").status_code == 502


def test_the_upstream_must_be_a_url():
    with pytest.raises(RequestError, match="must be a URL"):
        UpstreamSource("localhost:8080", None, Settings())
