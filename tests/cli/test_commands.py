import json
import os
import re
import string
import subprocess
import sys
from unittest.mock import Mock

import pytest

from handrail.cli import SUMMARIES, options
from handrail.cli.terminal import printable
from handrail.engine import matcher
from tests.generation.tables import scripted_model

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {
        "schema.json": "\ufeff" + json.dumps(SCHEMA, indent=1).replace("\n", "\r\n"),
        "pair.json": '{"properties": {"a": {}, "b": {}}, "required": ["a", "b"]}',
        "broken.json": '{"type": ',
        "wrong.json": '{"type": "integr"}',
        "a.lark": 'start: "a"+\r\n',
        "a.gbnf": 'root ::= "a"+\r\n',
        "bans.txt": "\ufeffrefund \r\n\r\nmoney back\r\n",
        "empty.txt": "\n",
        "policy.toml": '[[rule]]\nname = "tea"\nregex = "tea"\naction = "redact"\n',
    }.items():
        (tmp_path / name).write_bytes(text.encode())


@pytest.fixture(autouse=True)
def model(monkeypatch):
    scripts = [(1, ['{"', "n", '":', "4", "2", ".", "5", "}"]), (0.01, ['{"', "n", '":', "4", "2", "}"])]
    scripted = scripted_model(*scripts, tokens=string.printable)
    monkeypatch.setattr(options, "load", lambda name, device, dtype: scripted)


def test_generate_prints_only_the_output_and_points_out_a_forced_value(run_cli):
    status, stdout, stderr = run_cli("generate", "--schema", "schema.json", stdin="hi\n")
    assert (status, stdout) == (0, '{"n":42}\n')
    assert stderr.startswith("warning: /n = 42 was forced") and "wanted '.'" in stderr


def test_generate_says_when_the_budget_changed_the_output(run_cli):
    status, stdout, stderr = run_cli("generate", "hi", "--schema", "schema.json", "--max-tokens", 6)
    assert (status, json.loads(stdout)) == (0, {"n": 4})
    assert "--max-tokens" in stderr


def test_an_abstention_prints_nothing_and_fails(run_cli):
    status, stdout, stderr = run_cli("generate", "hi", "--schema", "schema.json", "--min-mass", 0.5)
    assert (status, stdout) == (1, "")
    assert stderr.startswith("abstained: /n")


@pytest.mark.parametrize(("method", "report"), [("best", "proved best"), ("smc", "effective sample size")])
def test_a_method_reports_on_itself(run_cli, method, report):
    status, stdout, stderr = run_cli("generate", "hi", "--choice", '{"n":42}', "--method", method)
    assert (status, stdout) == (0, '{"n":42}\n')
    assert report in stderr


@pytest.mark.parametrize(
    ("rules", "good", "bad"),
    [
        (["--schema", "schema.json"], '{"n": 1}', '{"n": "1"}'),
        (["--schema", "pair.json"], '{"a": 1, "b": 2}', '{"b": 2, "a": 1}'),
        (["--schema", "pair.json", "--key-order", "any"], '{"b": 2, "a": 1}', '{"b": 2}'),
        (["--regex", r"\d+"], "12", "1a"),
        (["--choice", "yes", "--choice", "no"], "no", "nope"),
        (["--grammar", "a.lark"], "aa", "ab"),
        (["--grammar", "a.gbnf"], "aa", "ab"),
        (["--ban", "refund", "--ban", "credit"], "refunds", "a Refund"),
        (["--ban", "refund", "--ban-match", "prefix"], "prefund", "refunds"),
        (["--ban-file", "bans.txt", "--regex", "[a-z ]*"], "money", "money back"),
    ],
)
def test_check(run_cli, rules, good, bad):
    assert (
        run_cli("check", *rules, good) == run_cli("check", *rules, stdin=good + "\r\n") == (0, "valid\n", "")
    )
    status, stdout, _ = run_cli("check", *rules, bad)
    assert status == 1 and "column" in stdout and "expected" in stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["generate", "hi", "--schema", "absent.json"], "absent.json"),
        (["generate", "hi", "--schema", "broken.json"], "broken.json"),
        (["generate", "hi", "--schema", "wrong.json"], "integr"),
        (["generate", "hi", "--regex", "a", "--choice", "b"], "only one"),
        (["generate", "hi", "--ban-file", "empty.txt"], "no phrases"),
        (["generate", "hi", "--regex", "a{9}", "--max-tokens", 2], "10"),
        (["generate", "hi", "--top-p", 3], "top_p"),
        (["generate"], "prompt"),
        (["explain", "hi", "--html", "absent/report.html"], "no folder"),
        (["check", "text"], "constraint"),
    ],
)
def test_an_error_is_one_line(run_cli, arguments, cause):
    status, stdout, stderr = run_cli(*arguments)
    assert (status, stdout, stderr.count("\n")) == (2, "", 1)
    assert cause in stderr


def test_explain_in_each_form(run_cli, tmp_path):
    status, stdout, _ = run_cli("explain", "hi", "--schema", "schema.json", "--html", "report.html")
    assert status == 0 and "they part at step 5" in stdout and '{"n":42.5}' in stdout
    assert (tmp_path / "report.html").read_text("utf-8").startswith("<!doctype html>")
    report = json.loads(run_cli("explain", "hi", "--schema", "schema.json", "--json").stdout)
    assert (report["parts_at"], report["steps"][5]["banned_choice"]) == (5, ".")


def test_classify(run_cli):
    labels = ["--label", '{"n":42}', "--label", '{"n":42.5}']
    assert re.fullmatch(
        r'{"n":42.5}\t0.990\d\n{"n":42}\t0.009\d\n', run_cli("classify", "hi", *labels).stdout
    )
    status, stdout, _ = run_cli("classify", "hi", *labels[:2], "--json", "--min-mass", 0.5)
    assert (status, json.loads(stdout)["label"]) == (1, None)


def test_control_characters_cannot_steer_a_terminal():
    assert printable("a\x1b[2J\r\x9b\tb\n") == "a\\u001b[2J\\u000d\\u009b\tb\n"


def test_results_are_utf8_in_an_ascii_locale():
    command = [sys.executable, "-c", "from handrail.cli import main; main()", "check", "--regex", "tea"]
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONIOENCODING": ""}
    done = subprocess.run(command, input="té".encode(), env=environment, capture_output=True, check=False)
    assert (done.returncode, done.stderr) == (1, b"")
    assert "found 'é'" in done.stdout.decode()


def test_version_says_whether_it_is_compiled_without_loading_torch():
    script = "import sys; sys.modules['torch'] = None; from handrail.cli import main; main()"
    output = subprocess.check_output([sys.executable, "-c", script, "--version"], text=True)
    assert output.endswith("(not compiled)\n" if matcher.__file__.endswith(".py") else "(compiled)\n")


@pytest.mark.parametrize("name", SUMMARIES)
def test_each_command_has_help(run_cli, name):
    assert f"\n  {name} " in run_cli("--help").stdout
    status, stdout, _ = run_cli(name, "--help")
    assert status == 0 and SUMMARIES[name] in " ".join(stdout.split())


def test_help_shows_options_in_sections(run_cli):
    stdout = run_cli("generate", "--help").stdout
    assert re.findall(r"(?m)^(\w+):$", stdout) == ["Options", "Constraint", "Model", "Decoding"]
    assert "--draft / --no-draft" in stdout and "[declared|any]" in stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["chek"], "Did you mean 'check'"),
        (["check", "--regx", "a"], "--regex"),
        (["check", "--key-order", "sorted"], "'declared', 'any'"),
        (["generate", "hi", "--top-k", "many"], "--top-k"),
        (["classify", "hi"], "--label"),
        (["serve", "--port", 70_000], "65535"),
        (["guard"], "POLICY"),
    ],
)
def test_a_mistake_in_the_arguments_is_named(run_cli, arguments, cause):
    status, stdout, stderr = run_cli(*arguments)
    assert (status, stdout) == (2, "") and cause in stderr


def test_a_value_may_begin_with_a_dash(run_cli):
    assert run_cli("check", "--regex", r"-?\d", "--", "-1") == (0, "valid\n", "")


def test_an_interrupt_does_not_read_as_a_no(run_cli, monkeypatch):
    monkeypatch.setattr(options, "load", Mock(side_effect=KeyboardInterrupt))
    assert run_cli("generate", "hi") == (130, "", "")


@pytest.mark.parametrize(
    "arguments",
    [["--help"], ["check", "--schema", "schema.json", '{"n":1}'], ["guard", "policy.toml", "bans.txt"]],
)
def test_a_command_loads_only_what_it_needs(arguments):
    script = "import atexit, sys, handrail.cli as c; atexit.register(lambda: print(*sys.modules)); c.main()"
    loaded = set(subprocess.check_output([sys.executable, "-c", script, *arguments], text=True).split())
    assert ("handrail.guards" in loaded) == (arguments[0] == "guard")
    ours = {"handrail.cli.options", "handrail.constraints.tools", "handrail.generation.model"}
    assert not loaded & (ours | {"asyncio", "pydantic", "referencing", "regex", "rich", "torch"})
