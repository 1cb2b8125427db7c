"""The accelerator paths: on CUDA if there is one, else on the CPU and under Triton's interpreter."""

import math

import numpy as np
import pytest
import torch

from handrail.engine.logits import apply_mask, masked_softmax
from handrail.engine.logits_gpu import mask_with_torch
from handrail.errors import DeadEndError

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
needs_cuda = pytest.mark.skipif(DEVICE != "cuda", reason="needs a CUDA device")


@pytest.fixture(params=["torch", "triton"])
def masker(request, monkeypatch):
    if request.param == "torch":
        return mask_with_torch
    if DEVICE == "cpu":
        monkeypatch.setenv("TRITON_INTERPRET", "1")
    pytest.importorskip("triton")
    from handrail.engine.logits_triton import mask_with_triton

    return mask_with_triton


def random_mask(rows, words):
    return np.random.default_rng(0).integers(-(2**31), 2**31, (rows, words), np.int32)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize(
    ("words", "width", "step"), [(130, 4160, 1), (130, 4133, 1), (60, 4200, 1), (2, 50, 3)]
)
def test_the_result_is_that_of_the_cpu(masker, dtype, words, width, step):
    bitmask = random_mask(3, words)
    expected = torch.randn(3, width * step + 7, generator=torch.Generator().manual_seed(0)).to(dtype)
    actual = expected.to(DEVICE, copy=True)
    apply_mask(expected[:, : width * step : step], bitmask)
    masker(actual[:, : width * step : step], torch.from_numpy(bitmask).to(DEVICE))
    assert torch.equal(actual.cpu(), expected)


@needs_cuda
def test_masking_never_waits_and_the_mask_may_be_refilled_at_once():
    bitmask = random_mask(64, 4008)
    expected = torch.zeros(64, 128256)
    logits = expected.cuda()
    apply_mask(expected, bitmask)
    apply_mask(logits.clone(), bitmask)
    torch.cuda._sleep(500_000_000)
    apply_mask(logits, bitmask)
    assert not torch.cuda.current_stream().query()
    bitmask.fill(-1)
    assert torch.equal(logits.cpu(), expected)


@needs_cuda
def test_probabilities_and_dead_ends_are_those_of_the_cpu():
    logits, bitmask = torch.randn(2, 70), random_mask(2, 2)
    for actual, expected in zip(
        masked_softmax(logits.cuda(), bitmask), masked_softmax(logits, bitmask), strict=True
    ):
        torch.testing.assert_close(actual, expected.cuda())
    with pytest.raises(DeadEndError):
        masked_softmax(logits.cuda() - math.inf, bitmask)
    with pytest.raises(DeadEndError):
        apply_mask(logits[0].cuda(), bitmask[0] * 0)
