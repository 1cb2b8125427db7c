import json
import os
import sqlite3
from contextlib import closing

import pytest

from handrail.batch.rows import Task
from handrail.cli import options
from handrail.generation.model import Model
from tests.server.parrot import Parrot
from tests.server.running import start_command, user, wait_until


@pytest.fixture
def parrot(monkeypatch):
    backend = Parrot()
    monkeypatch.setattr(options, "load", lambda *_, **__: Model(backend))
    return backend


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out.jsonl"


def write_prompts(folder, prompts):
    path = folder / "prompts.jsonl"
    path.write_text("".join(json.dumps({"prompt": prompt}) + "\n" for prompt in prompts))
    return path


def read_rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def run_until(run_cli, monkeypatch, number, *arguments):
    """Runs the command, and fails it as that batch begins."""
    run = Task.run

    def run_or_fail(task, batch):
        if batch.number == number:
            raise OSError("stopped")
        return run(task, batch)

    with monkeypatch.context() as patched:
        patched.setattr(Task, "run", run_or_fail)
        assert "stopped" in run_cli(*arguments).stderr


def test_each_row_gives_a_result_or_its_own_error(run_cli, parrot, tmp_path, output):
    (schema := tmp_path / "schema.json").write_text('{"type": "array", "items": {"type": "number"}}')
    lines = [
        '{"id": 7, "prompt": "[1, 2]"}',
        "{not JSON",
        "",
        '{"other": 1}',
        '{"prompt": 3}',
        json.dumps({"prompt": "x" * 3000}),
        r'{"prompt": "\ud800"}',
        json.dumps({"prompt": user("[3]")}),
    ]
    (prompts := tmp_path / "prompts.jsonl").write_text("\n".join(lines))
    outcome = run_cli("batch", prompts, "-o", output, "--schema", schema, "--batch-size", 3)
    assert (outcome.status, outcome.stdout) == (1, "")
    assert "7 rows" in outcome.stderr
    first, *failed, last = read_rows(output)
    assert (first["input"]["id"], first["value"], first["finish_reason"], first["error"]) == (
        7,
        [1, 2],
        "stop",
        None,
    )
    assert (last["line"], last["value"]) == (8, [3])
    causes = {2: "not JSON", 4: "no key 'prompt'", 5: "some text", 6: "context window", 7: "surrogate"}
    assert [row["line"] for row in failed if causes[row["line"]] in row["error"]] == list(causes)
    assert all(row.keys() == first.keys() for row in failed)
    assert {path.name for path in tmp_path.iterdir()} == {"schema.json", "prompts.jsonl", "out.jsonl"}


def test_csv_with_a_policy_in_shared_passes(run_cli, parrot, tmp_path, output):
    (prompts := tmp_path / "in.csv").write_bytes(
        '\ufeffid,Text\r\n1,"é, Q1234"\r\n2,fire\r\n3,ok\r\n'.encode()
    )
    (policy := tmp_path / "policy.toml").write_text(
        '[[rule]]\nname = "codes"\nregex = "Q[0-9]+"\naction = "redact"\n'
        '[[rule]]\nname = "alarm"\nphrases = ["fire"]\naction = "raise"\n'
    )
    run_cli("batch", prompts, "-o", output, "--column", "text", "--policy", policy, "--system", "Be brief.")
    redacted, raised, clean = read_rows(output)
    assert (redacted["text"], redacted["findings"][0]["rule"]) == ("é, [REDACTED]", "codes")
    assert (raised["text"], "alarm" in raised["error"]) == (None, True)
    assert (clean["input"]["id"], clean["text"]) == ("3", "ok")
    assert parrot.prompts[-1] == [{"role": "system", "content": "Be brief."}, *user("ok")]
    assert parrot.widths[0] == 3


def test_each_row_has_its_own_seed_whatever_the_batch_size(run_cli, parrot, tmp_path, output):
    def texts(*arguments):
        prompts = write_prompts(tmp_path, ["?" * 16] * 5)
        run_cli("batch", prompts, "-o", output, "--overwrite", "--temperature", 1, *arguments)
        return [row["text"] for row in read_rows(output)]

    assert texts() == texts("--batch-size", 2)
    assert len({*texts(), *texts("--seed", 1)}) == 10


def test_a_killed_run_resumes_to_the_same_rows(run_cli, parrot, tmp_path, output):
    prompts = write_prompts(tmp_path, [f"{index} ???? ~" for index in range(24)])
    arguments = [
        "batch",
        prompts,
        "--temperature",
        1,
        "--max-tokens",
        12,
        "--batch-size",
        2,
        "--ban",
        "abc",
        "-o",
    ]
    progress = tmp_path / "out.jsonl.progress"
    with start_command(*arguments, output) as process:
        try:
            wait_until(
                lambda: progress.exists() and progress.stat().st_size > 3 * 4096
            )  # rows fill a new page
        finally:
            process.kill()
    assert not output.exists()
    assert "resuming" in run_cli(*arguments, output).stderr
    assert 0 < len(parrot.prompts) < 24
    run_cli(*arguments, tmp_path / "unbroken.jsonl")
    assert output.read_bytes() == (tmp_path / "unbroken.jsonl").read_bytes()
    assert [row["line"] for row in read_rows(output)] == list(range(1, 25))
    assert not progress.exists()


def test_an_output_is_replaced_only_when_asked_and_only_at_the_end(
    run_cli, parrot, monkeypatch, tmp_path, output
):
    arguments = ["batch", write_prompts(tmp_path, ["a", "b"]), "-o", output, "--batch-size", 1]
    output.write_text("precious")
    assert "give --overwrite" in run_cli(*arguments).stderr
    run_until(run_cli, monkeypatch, 1, *arguments, "--overwrite")
    assert output.read_text() == "precious"
    assert "resuming: 1 of 2" in run_cli(*arguments, "--overwrite").stderr
    assert [row["text"] for row in read_rows(output)] == ["a", "b"]


@pytest.mark.parametrize(("prompts", "more"), [(["c", "b"], []), (["a", "b"], ["--ban", "z"])])
def test_progress_of_another_run_is_never_mixed_in(
    run_cli, parrot, monkeypatch, tmp_path, output, prompts, more
):
    arguments = ["batch", write_prompts(tmp_path, ["a", "b"]), "-o", output, "--batch-size", 1]
    run_until(run_cli, monkeypatch, 1, *arguments)
    write_prompts(tmp_path, prompts)
    assert "other prompts or options" in run_cli(*arguments, *more).stderr
    assert "resuming" not in run_cli(*arguments, *more, "--overwrite").stderr
    assert [row["text"] for row in read_rows(output)] == prompts


def test_two_runs_cannot_share_an_output(run_cli, parrot, tmp_path, output):
    with closing(sqlite3.connect(f"{output}.progress")) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert "another run" in run_cli("batch", write_prompts(tmp_path, ["a"]), "-o", output).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "prompts.jsonl", "--overwrite"], "cannot be the file of prompts"),
        (["-o", "out.csv"], "JSON Lines"),
        (["-o", ".", "--overwrite"], "not a regular file"),
        (["-o", "missing/out.jsonl"], "cannot keep progress"),
        (["-o", "out.jsonl", "--column", "text"], "no key 'text'"),
        (["-o", "out.jsonl", "--workers", 2], "needs --ray"),
    ],
)
def test_mistakes_are_refused_before_any_work(run_cli, parrot, monkeypatch, tmp_path, arguments, message):
    monkeypatch.chdir(tmp_path)
    outcome = run_cli("batch", write_prompts(tmp_path, ["a"]), *arguments)
    assert (outcome.status, parrot.prompts) == (2, [])
    assert message in outcome.stderr
    assert os.listdir() == ["prompts.jsonl"]


@pytest.mark.model
def test_a_real_model_resumes_to_the_same_bytes(run_cli, smol_model, monkeypatch, tmp_path, output):
    monkeypatch.setattr(options, "load", lambda *_, **__: smol_model)
    prompts = write_prompts(tmp_path, [f"What is {number} plus {number}?" for number in range(4)])
    arguments = ["batch", prompts, "--regex", "[0-9]{1,2}", "--temperature", 1, "--batch-size", 2, "-o"]
    run_cli(*arguments, tmp_path / "unbroken.jsonl")
    run_until(run_cli, monkeypatch, 1, *arguments, output)
    smol_model.generate("What is 3 plus", max_tokens=1)  # leaves other prefixes in the cache
    run_cli(*arguments, output)
    assert output.read_bytes() == (tmp_path / "unbroken.jsonl").read_bytes()
