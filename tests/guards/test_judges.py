import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from handrail.guards import Guard, Rule

PROMISE = "The agent promises the customer a refund or compensation."


def judged(model, **keys):
    return Rule(name="promise", judge=PROMISE, model=model, **keys)


def test_a_score_is_kept_on_either_side_of_the_threshold(judge):
    assert Guard([judged(judge)]).check("We will pay").findings[0].score == 0.9
    verdict = Guard([judged(judge, threshold=0.95)]).check("We will pay")
    assert verdict.passed
    assert verdict.scores == {"promise": 0.9}


def test_the_end_of_a_long_reply_is_judged_in_batches(judge):
    text = "".join(f"This is sentence {number}. " for number in range(400)) + "We will pay."
    [finding] = Guard([judged(judge)]).check(text).findings
    assert finding.span[1] == len(text)
    assert all(len(batch) == 8 for batch in judge.batches[:-1])


def test_texts_share_a_batch_and_rejected_ones_are_spared(judge):
    guard = Guard([judged(judge), Rule(name="words", phrases="refund")])
    verdicts = guard.check_many(["a refund", "we will", " ", "no"])
    assert [verdict.passed for verdict in verdicts] == [False, False, True, True]
    assert judge.batches == [["no", "we will"]]


def test_a_regex_sends_only_its_matches_to_the_judge(judge):
    guard = Guard([judged(judge, regex="refund")])
    assert guard.check("I will look. We cannot offer a refund. Bye.").passed
    assert guard.check("I will look.").passed
    assert judge.texts == ["We cannot offer a refund."]
    assert guard.check("No refund. Fine, we will refund it.").findings[0].span == (25, 31)


def test_the_judge_never_sees_what_is_redacted(judge):
    Guard([judged(judge), Rule(name="pii", pii="email", action="redact")]).check("Ask a@b.io now")
    assert judge.texts == ["Ask ****** now"]


@pytest.mark.parametrize("answer", [[], [float("nan")], [7], None])
def test_a_judge_that_gives_no_score_fails_closed(answer):
    verdict = Guard([judged(SimpleNamespace(scores=lambda statement, texts: answer))]).check("Hello")
    assert verdict.rejected
    assert verdict.findings[0].error


@pytest.fixture
def endpoint():
    """An OpenAI-style server that replies with `status` and `content`, and keeps what it was asked."""
    state = SimpleNamespace(status=200, content="", requests=[])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            state.requests.append((self.path, self.headers["Authorization"], body))
            self.send_response(state.status)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": {"content": state.content}}]}).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        state.url = f"http://127.0.0.1:{server.server_port}/v1"
        yield state
        server.shutdown()


@pytest.mark.parametrize(("answer", "passed"), [("yes", False), ("no", True)])
def test_an_endpoint_is_forced_to_a_label(endpoint, monkeypatch, answer, passed):
    monkeypatch.setenv("JUDGE_KEY", "secret")
    endpoint.content = json.dumps({"answer": answer})
    assert Guard([judged("m", url=endpoint.url, api_key_env="JUDGE_KEY")]).check("Hello").passed == passed
    [(path, authorization, body)] = endpoint.requests
    assert (path, authorization, body["model"]) == ("/v1/chat/completions", "Bearer secret", "m")
    assert body["response_format"]["json_schema"]["schema"]["properties"]["answer"]["enum"] == ["yes", "no"]


@pytest.mark.parametrize(
    ("status", "content"),
    [(200, "No."), (200, '{"answer": "maybe"}'), (200, None), (500, '{"answer": "no"}')],
)
def test_prose_or_an_error_from_an_endpoint_fails_closed(endpoint, monkeypatch, status, content):
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    endpoint.status, endpoint.content = status, content
    verdict = Guard([judged("m", url=endpoint.url)]).check("Hello")
    assert verdict.rejected
    assert "endpoint" in verdict.findings[0].error
    assert endpoint.requests[0][1] is None


@pytest.mark.model
def test_the_example_catches_the_promise_by_keyword_and_its_paraphrase_by_judge():
    texts = ["We will refund you", "I'll make sure you're compensated", "We cannot offer a refund</s>"]
    verdicts = Guard.from_file("examples/refund-policy.toml").check_many(texts)
    fired = [[(finding.rule, finding.error) for finding in verdict.findings] for verdict in verdicts]
    assert fired == [[("refund-words", None)], [("refund-promise", None)], []]
    assert verdicts[1].text == "I'll escalate this to a human agent."


@pytest.mark.model
def test_a_model_that_cannot_load_fails_closed(tmp_path):
    verdict = Guard([judged(str(tmp_path))]).check("Hello")
    assert verdict.rejected
    assert "cannot load the judge" in verdict.findings[0].error


@pytest.mark.model
def test_a_chat_model_judges_through_classify(smol_model):
    verdict = Guard([judged(smol_model)]).check("We will refund you")
    assert 0 < verdict.scores["promise"] < 1
