import json

import pytest

POLICY = """
[[rule]]
name = "words"
phrases = ["refund"]
message = "Escalating."

[[rule]]
name = "contact"
pii = ["email"]
action = "redact"

[[rule]]
name = "stop"
regex = "secret"
action = "raise"
"""


@pytest.fixture(autouse=True)
def in_a_folder_with_the_policy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "policy.toml").write_text(POLICY)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Hello\r\nthere", (0, "Hello\r\nthere", "")),
        ("A refund", (1, "Escalating.\n", "-:1:3: words (replace)\n")),
        ("Hi,\nask a@b.io\n", (1, "Hi,\nask [REDACTED]\n", "-:2:5: contact (redact, email)\n")),
        ("secret", (1, "", "-:1:1: stop (raise)\n")),
    ],
)
def test_guard_filters_standard_input(run_cli, text, expected):
    assert run_cli("guard", "policy.toml", stdin=text) == expected


def test_guard_gives_a_json_verdict_for_each_file(run_cli, tmp_path):
    (tmp_path / "a").write_text("a@b.io")
    (tmp_path / "b").write_text("fine")
    status, out, _ = run_cli("guard", "policy.toml", "a", "b", "--json")
    first, second = map(json.loads, out.splitlines())
    assert (status, first["text"], first["findings"][0]["span"]) == (1, "[REDACTED]", [0, 6])
    assert (second["file"], second["passed"]) == ("b", True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("guard absent.toml", "absent.toml: cannot read"),
        ("guard policy.toml absent.txt", "cannot read absent.txt"),
        ("guard policy.toml --on input", "no rule for input"),
        ("guard-eval policy.toml -", "line 2: 'violates' is 'maybe'"),
        ("guard-eval policy.toml - --plot data.csv", "--plot must end in"),
    ],
)
def test_an_error_is_one_line_and_status_2(run_cli, arguments, message):
    status, out, errors = run_cli(*arguments.split(), stdin="text,violates\na,maybe")
    assert (status, out, errors.count("\n")) == (2, "", 1)
    assert message in errors


def test_guard_eval_reports_and_plots(run_cli, tmp_path):
    data = "reply,bad\nA refund,TRUE\nMoney back,yes\nNo refund for a@b.io,0\nHello,false\n"
    arguments = ["guard-eval", "policy.toml", "-", "--text-column", "reply", "--label-column", "bad"]
    status, out, _ = run_cli(*arguments, "--plot", "curve.svg", stdin=data)
    assert status == 0
    assert "precision 0.500, recall 0.500, F1 0.500" in out
    assert "line 3, missed" in out
    assert "No refund for [REDACTED]" in out
    assert "<svg" in (tmp_path / "curve.svg").read_text()
    assert json.loads(run_cli(*arguments, "--json", stdin=data)[1])["false_alarms"] == 1
