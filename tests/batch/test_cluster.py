"""A real Ray cluster on this machine. Run with `pytest -m ray`."""

import json
import os
from dataclasses import replace
from functools import partial

import pytest

from handrail.batch.cluster import _cpus_each, run_on_ray
from handrail.batch.rows import Batch, Row, Task
from handrail.constraints import regex
from handrail.generation.options import Options
from handrail.guards import Guard, Rule
from tests.server.parrot import parrot_model
from tests.server.running import wait_until


def load_once_two_have_come(register):
    (register / str(os.getpid())).touch()
    wait_until(lambda: len(list(register.iterdir())) == 2, seconds=90)
    return parrot_model()


@pytest.fixture
def private_cluster(monkeypatch, pytestconfig):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath), prepend=os.pathsep)  # for the workers


@pytest.mark.ray
def test_two_workers_give_the_rows_of_one_process(private_cluster, tmp_path):
    guard = Guard([Rule(name="pairs", regex="aa", action="redact")])
    task = Task(parrot_model, regex("[ab]{8}"), guard, Options(temperature=1), "prompt", None)
    prompts = ["?" * 8, "", "?" * 8]
    batches = [
        Batch(
            number, [Row(3 * number + index, 1, {"prompt": prompt}) for index, prompt in enumerate(prompts)]
        )
        for number in range(24)
    ]
    on_ray = replace(task, load_model=partial(load_once_two_have_come, tmp_path))
    assert sorted(run_on_ray(on_ray, batches, 2, wants_gpu=False)) == list(map(task.run, batches))
    assert len({path.name for path in tmp_path.iterdir()} - {str(os.getpid())}) == 2


@pytest.mark.ray
@pytest.mark.model
def test_the_command_with_a_real_model(private_cluster, run_cli, tmp_path):
    countries = {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo", "Spain": "Madrid"}
    prompts, output = tmp_path / "prompts.csv", tmp_path / "out.jsonl"
    prompts.write_text("\n".join(["prompt", *(f"What is the capital of {each}?" for each in countries)]))
    pattern = rf"The capital of [A-Za-z]+ is ({'|'.join(countries.values())})\."
    options = ["--model", "HuggingFaceTB/SmolLM2-135M-Instruct", "--device", "cpu", "--regex", pattern]
    assert run_cli("batch", prompts, "-o", output, *options, "--batch-size", 1, "--ray").status == 0
    texts = [json.loads(line)["text"] for line in output.read_text().splitlines()]
    assert texts == [f"The capital of {country} is {city}." for country, city in countries.items()]


@pytest.mark.parametrize(
    ("sizes", "workers", "share"), [([8], 2, 4), ([8, 8], 3, 4), ([2], 3, 0.66), ([0, 4], 1, 4)]
)
def test_workers_share_the_processors_so_that_all_fit(sizes, workers, share):
    assert _cpus_each([{"Alive": True, "Resources": {"CPU": size}} for size in sizes], workers) == share
