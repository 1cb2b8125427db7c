"""Each runner must agree with the untouched model reading the whole sequence afresh."""

import copy
import random

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from handrail.generation.backend import Query
from handrail.generation.transformers import tree_runner
from handrail.generation.transformers.packed_linear import PackedLinear, pack_linear_layers
from handrail.generation.transformers.plain_runner import PlainRunner

pytestmark = pytest.mark.model

SIZES = {
    "vocab_size": 50,
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
LLAMA_LIKE = {"num_attention_heads": 4, "num_key_value_heads": 2, "intermediate_size": 48, "head_dim": 8}
TREE_MODELS = {
    "llama": LLAMA_LIKE,
    "mistral": LLAMA_LIKE | {"sliding_window": 5},
    "qwen3": LLAMA_LIKE,
    "qwen3_moe": LLAMA_LIKE | {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
    "gemma3_text": LLAMA_LIKE | {"sliding_window": 5, "layer_types": ["sliding_attention", "full_attention"]},
    "phi3": {"num_attention_heads": 4, "intermediate_size": 48},
    "gpt2": {"num_attention_heads": 4},
}
PLAIN_MODELS = {
    "bloom": {"num_attention_heads": 4},
    "mamba": {"state_size": 4},
    "lfm2": LLAMA_LIKE | {"layer_types": ["conv", "full_attention"]},
}
DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


def tiny_model(kind, device="cpu"):
    torch.manual_seed(0)
    config = AutoConfig.for_model(kind, initializer_range=0.2, **SIZES, **(TREE_MODELS | PLAIN_MODELS)[kind])
    return AutoModelForCausalLM.from_config(config).to(device).eval()


@torch.inference_mode()
def assert_agrees(runner, reference, rounds=8):
    """Sequences grow, branch, rewind, repeat and start afresh."""
    rng = random.Random(0)
    sequences = [()]
    for _ in range(rounds):
        queries = []
        for _ in range(rng.randint(1, 4)):
            old = rng.choice(sequences)
            kept = old if rng.random() < 0.6 else old[: rng.randint(0, len(old))]
            tokens = kept + tuple(rng.choices(range(3, 7), k=rng.choice([not kept, 1, 1, 3, 12])))
            queries.append(Query(tokens, min(len(tokens), rng.choice([1, 1, 4]))))
        sequences += [query.tokens for query in queries]
        for (tokens, rows), logits in zip(queries, runner.forward(queries), strict=True):
            expected = reference(torch.tensor([tokens], device=reference.device)).logits[0, -rows:]
            np.testing.assert_allclose(logits, expected.cpu().numpy(), atol=2e-3)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", TREE_MODELS)
def test_tree_runner(kind, device):
    model = tiny_model(kind, device)
    reference = copy.deepcopy(model)
    runner = tree_runner.attach(model)
    pack_linear_layers(model)
    assert_agrees(runner, reference)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", PLAIN_MODELS)
def test_plain_runner(kind, device):
    model = tiny_model(kind, device)
    assert tree_runner.attach(model) is None
    assert_agrees(PlainRunner(model), model)


def test_eviction_short_passes_and_separate_blocks_change_nothing(monkeypatch):
    monkeypatch.setattr(tree_runner, "IDLE_CACHE_BYTES", 2000)
    monkeypatch.setattr(tree_runner, "MAX_PASS_TOKENS", 7)
    monkeypatch.setattr(tree_runner, "_CALL_COST_CPU", 10)
    assert_agrees(tree_runner.attach(tiny_model("llama")), tiny_model("llama"), rounds=40)


@torch.inference_mode()
def test_batches_that_take_turns_are_read_once_and_then_make_way(monkeypatch):
    monkeypatch.setattr(tree_runner, "CACHE_TOKENS", 8)
    model = tiny_model("llama")
    runner = tree_runner.attach(model)
    runner.forget()
    read = []
    model.model.embed_tokens.register_forward_hook(lambda _, inputs, _output: read.append(inputs[0].numel()))

    def forward(tokens, length):
        runner.forward([Query((token,) * length) for token in tokens])

    for length in (5, 6, 7):
        forward(range(10), length)
        forward(range(10, 20), length)
    assert read == [50, 50, 10, 10, 10, 10]
    for _ in range(10):
        forward(range(10, 20), 7)
    forward(range(10), 7)
    assert read[-1] == 70


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@torch.inference_mode()
def test_onednn_meets_few_shapes_since_it_keeps_a_kernel_for_each(monkeypatch):
    linear = torch.nn.Linear(8, 8)
    packed, multiply, shapes = PackedLinear(linear), torch.ops.mkldnn._linear_pointwise, set()

    def record(inputs, *rest):
        shapes.add(inputs.shape)
        return multiply(inputs, *rest)

    monkeypatch.setattr(torch.ops.mkldnn, "_linear_pointwise", record)
    for rows in range(1, tree_runner.MAX_PASS_TOKENS + 1):
        inputs = torch.randn(1, rows, 8)
        assert torch.allclose(packed(inputs), linear(inputs), atol=1e-5)
    assert len(shapes) < 40


def test_a_failed_pass_leaves_no_half_written_cache():
    runner = tree_runner.attach(tiny_model("llama"))
    with torch.inference_mode(), pytest.raises(IndexError):
        runner.forward([Query((first, second, 9999)) for first in range(3, 7) for second in range(3, 7)])
    assert_agrees(runner, tiny_model("llama"))


def test_a_model_that_mixes_tokens_outside_attention_is_found_out_and_left_as_it_was():
    model = tiny_model("llama")
    model.model.embed_tokens.register_forward_hook(lambda _layer, _inputs, output: output.cumsum(1))
    assert tree_runner.attach(model) is None
    assert model(torch.tensor([[3, 4]])).logits.shape == (1, 2, 50)
