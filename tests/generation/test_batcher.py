import pytest

import handrail as hr
from handrail.generation.backend import Query
from handrail.generation.options import Options
from tests.generation.tables import scripted_model


@pytest.fixture
def model():
    return scripted_model((1, list("abcdef")))


def plain_job(model, **arguments):
    return model.job("", None, Options(draft=False), **arguments)


def finish(batcher):
    while batcher.step():
        pass


def test_jobs_that_join_at_different_times_share_passes(model):
    batcher = model.batcher()
    first = batcher.submit(plain_job(model))
    batcher.step()
    second = batcher.submit(plain_job(model))
    finish(batcher)
    assert first.result()[0].text == second.result()[0].text == "abcdef"
    assert model.backend.passes == 8


def test_a_cancelled_job_gets_no_more_passes(model):
    batcher, deltas = model.batcher(), []
    future = batcher.submit(plain_job(model, on_delta=deltas.append))
    batcher.step()
    assert future.cancel()
    assert not batcher.step()
    assert ([delta.text for delta in deltas], model.backend.passes) == (["a"], 1)


def test_a_job_that_fails_or_breaks_a_pass_harms_no_other(model):
    def failing():
        yield [Query((0,))]
        raise hr.HandrailError("mine alone")

    def breaking():
        yield [Query((0, 999))]

    batcher = model.batcher()
    failed, good, broken = map(batcher.submit, [failing(), plain_job(model), breaking()])
    finish(batcher)
    assert good.result()[0].text == "abcdef"
    assert str(failed.exception()) == "mine alone"
    assert isinstance(broken.exception(), IndexError)


def test_deltas_name_their_output_and_add_up_to_it(model):
    deltas = []
    options = Options(n=3, temperature=50, seed=0, max_tokens=8)
    results = model.run(model.job("", None, options, on_delta=deltas.append))
    assert len({result.text for result in results}) == 3
    for output, result in enumerate(results):
        own = [delta for delta in deltas if delta.output == output]
        assert "".join(delta.text for delta in own) == result.text
        assert tuple(step for delta in own for step in delta.steps) == result.steps


def test_a_long_prompt_is_read_in_pieces_while_others_wait(model, monkeypatch):
    lengths = []
    monkeypatch.setattr(model.backend, "forward", lambda queries: [record(query) for query in queries])

    def record(query):
        lengths.append(len(query.tokens))
        return len(query.tokens)

    def job(*sizes):
        answers = []
        for size in sizes:
            answers += yield [Query((1,) * size)]
        return answers

    batcher = model.batcher()
    long, _ = batcher.submit(job(600, 601)), batcher.submit(job(1, 2, 3, 4))
    finish(batcher)
    assert lengths == [256, 1, 512, 2, 600, 3, 601, 4]
    assert long.result() == [600, 601]
