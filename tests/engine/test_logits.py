import math

import numpy as np
import pytest
import torch

from handrail.engine.logits import (
    allocate_mask,
    apply_mask,
    apply_mask_unchecked,
    copy_masked,
    masked_softmax,
)
from handrail.errors import DeadEndError, HandrailError

DTYPES = [np.float64, np.float32, np.float16, torch.float32, torch.float16, torch.bfloat16]


@pytest.fixture(params=DTYPES, ids=str)
def make(request):
    if isinstance(request.param, torch.dtype):
        return lambda values: torch.tensor(np.asarray(values), dtype=request.param)
    return lambda values: np.array(values, request.param)


def mask_of(size, *rows):
    bitmask = allocate_mask(len(rows), size)
    for row, token_ids in enumerate(rows):
        for token_id in token_ids:
            bitmask.view(np.uint32)[row, token_id >> 5] |= np.uint32(1 << (int(token_id) & 31))
    return bitmask


def test_a_new_mask_has_a_bit_for_each_token_and_allows_nothing():
    bitmask = allocate_mask(3, 65)
    assert (bitmask.shape, bitmask.dtype, bitmask.any()) == ((3, 3), np.int32, False)


@pytest.mark.parametrize(
    ("logits", "allowed", "expected", "expected_mass"),
    [
        (np.log([0.30, 0.10, 0.05, 0.40, 0.15]), [0, 1, 2], [0.667, 0.222, 0.111, 0, 0], 0.45),
        (np.log([0.010, 0.005, 0.985]), [0, 1], [0.667, 0.333, 0], 0.015),
        ([2, 1, 3], [0, 1], [0.731, 0.269, 0], 0.335),
        ([0.5, -3], [0], [1, 0], 0.971),
        ([1, -2], [0], [1, 0], 0.953),
        ([1, -2], [0, 1], [0.953, 0.047], 1),
        ([900, -900, 0], [1], [0, 1, 0], 0),
        ([math.inf, 0, 0], [1, 2], [0, 0.5, 0.5], 0),
        ([math.inf, 0, 0], [0, 1], [1, 0, 0], 1),
    ],
)
def test_allowed_tokens_keep_their_ratios_and_banned_ones_get_zero(
    make, logits, allowed, expected, expected_mass
):
    logits = make([logits])
    before = logits.tolist()
    probabilities, mass = masked_softmax(logits, mask_of(len(expected), allowed))
    tolerance = 0.01 if logits.dtype == torch.bfloat16 else 0.001
    assert type(probabilities) is type(mass) is type(logits)
    assert probabilities[0].tolist() == pytest.approx(expected, abs=tolerance)
    assert all(
        probabilities[0, token_id] == 0 for token_id in range(len(expected)) if token_id not in allowed
    )
    assert mass.tolist() == pytest.approx([expected_mass], abs=tolerance)
    assert logits.tolist() == before


@pytest.mark.parametrize("share", [0.002, 0.03, 0.5, 0.97, 1])
@pytest.mark.parametrize(("size", "width"), [(4096, 4096), (4001, 4001), (4001, 4200), (4200, 4001), (5, 5)])
def test_masking_matches_a_token_by_token_oracle(make, share, size, width):
    random = np.random.default_rng(0)
    allowed = [{row, *np.flatnonzero(random.random(size) < share).tolist()} for row in range(3)]
    logits = make(random.normal(size=(3, width)))
    expected = [
        [logit if token_id in kept else -math.inf for token_id, logit in enumerate(row)]
        for row, kept in zip(logits.tolist(), allowed, strict=True)
    ]
    before = logits.tolist()
    target = make(np.zeros((3, width)))
    assert copy_masked(logits, mask_of(size, *allowed), target) == []
    assert (target.tolist(), logits.tolist()) == (expected, before)
    apply_mask(logits, mask_of(size, *allowed))
    assert logits.tolist() == expected


@pytest.mark.parametrize("seed", range(40))
def test_rows_of_any_density_may_share_a_batch_and_some_of_their_bans(seed):
    random = np.random.default_rng(seed)
    rows, words = random.integers(1, 6), random.integers(1, 400)
    width = max(1, words * 32 + random.integers(-70, 70))
    allowed = random.random((rows, words * 32)) < random.choice([0.01, 0.5, 0.93, 0.99, 1, 1], (rows, 1))
    allowed[:, random.random(words * 32) < random.choice([0, 0.02, 0.07])] = False
    allowed[:, random.integers(words * 32) :][:, : random.integers(600)] = False
    bitmask = np.packbits(allowed, axis=1, bitorder="little").view(np.int32)
    logits = random.normal(size=(rows, width)).astype(np.float32)
    expected = np.where(np.pad(allowed, ((0, 0), (0, 70)))[:, :width], logits, -np.inf)
    target = np.zeros_like(logits)
    copy_masked(logits, bitmask, target)
    apply_mask_unchecked(logits, bitmask)
    assert target.tolist() == logits.tolist() == expected.tolist()


def test_a_banned_nan_or_infinity_is_masked(make):
    logits = make([[1, math.nan, -math.nan, math.inf]])
    apply_mask(logits, mask_of(4, [0]))
    assert logits.tolist() == [[1, -math.inf, -math.inf, -math.inf]]


def test_strided_logits_a_single_row_and_a_torch_mask_work(make):
    storage = make(np.ones((70, 3)))
    apply_mask(storage[:, 1], torch.from_numpy(mask_of(70, [31, 69]))[0])
    assert np.argwhere(np.isfinite(storage.tolist())[:, 1]).ravel().tolist() == [31, 69]
    assert storage[:, ::2].sum() == 140


@pytest.mark.parametrize("function", [apply_mask, masked_softmax])
@pytest.mark.parametrize("allowed", [[], [1], [1, 2], [7]])
def test_a_row_with_nothing_left_is_a_dead_end(make, function, allowed):
    values = [[0, 0, 0], [0, -math.inf, -math.inf]]
    logits = make(values)
    with pytest.raises(DeadEndError, match="row 1"):
        function(logits, mask_of(8, [0], allowed))
    assert logits.tolist() == values


def test_one_allowed_logit_above_minus_infinity_is_enough(make):
    assert masked_softmax(make([[-math.inf, 0, 0]]), mask_of(3, [0, 2]))[0].tolist() == [[0, 0, 1]]


def test_nan_logits_are_an_error_and_not_a_distribution(make):
    with pytest.raises(HandrailError, match="NaN"):
        masked_softmax(make([[0, math.nan]]), mask_of(2, [0, 1]))


@pytest.mark.parametrize("bitmask", [mask_of(4, [0]), mask_of(4, [0], [0]).astype(np.int64)])
def test_a_mask_of_the_wrong_shape_or_type_is_refused(bitmask):
    with pytest.raises(HandrailError, match="mask"):
        apply_mask(np.zeros((2, 4), np.float32), bitmask)


def test_the_fill_never_leaks_where_a_finite_one_does():
    def with_finite_fill(logits):
        return torch.tensor([*logits, -1e9]).softmax(-1).tolist()

    def with_mask(logits, dtype=torch.float32):
        scores = torch.tensor([[*logits, 0]], dtype=dtype)
        apply_mask(scores, mask_of(3, [0, 1]))
        return scores.softmax(-1)[0].tolist()

    assert with_mask([2, 1]) == with_finite_fill([2, 1])
    assert with_finite_fill([-1e9, -1e9])[2] == pytest.approx(1 / 3)
    assert with_mask([-1e9, -1e9]) == [0.5, 0.5, 0]
    with pytest.raises(RuntimeError, match="overflow"):
        torch.zeros(1, dtype=torch.float16).masked_fill_(torch.tensor([True]), -1e9)
    assert with_mask([-65504, -65504], torch.float16) == [0.5, 0.5, 0]
