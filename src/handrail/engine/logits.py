"""Token masks, and what they do to logits held in NumPy arrays or torch tensors.

A banned logit becomes -inf. No finite fill is safe: -1e9 overflows float16, and leaks probability as soon
as the allowed logits are as low. The one way -inf can make a NaN, a row with nothing left, is an error.
"""

from __future__ import annotations

import math
import sys
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from handrail.engine import logits_cpu
from handrail.errors import DeadEndError, HandrailError

if TYPE_CHECKING:
    import torch

Bitmask: TypeAlias = NDArray[np.int32]
Logits = TypeVar("Logits", NDArray[Any], "torch.Tensor")


def allocate_mask(rows: int, vocabulary_size: int) -> Bitmask:
    """Return a mask that allows nothing until filled. Token t is bit `t & 31` of word `t >> 5`."""
    return np.zeros((rows, (vocabulary_size + 31) // 32), np.int32)


def apply_mask(logits: Logits, bitmask: Bitmask | torch.Tensor) -> None:
    """Set each banned logit, and each column past the mask, to -inf in place.

    Raises DeadEndError if a row has no allowed logit above -inf. A GPU is not waited
    for, so there only an empty row of a mask in main memory is caught.
    """
    if _is_on_cpu(logits):
        scores, words = _as_rows(logits), _as_words(bitmask, logits)
        _refuse(logits_cpu.dead_ends(scores, words))
        logits_cpu.mask(scores, words, scores)
        return
    apply_mask_unchecked(logits, bitmask)
    if _is_on_cpu(bitmask):  # Checked last, while the GPU works.
        _refuse(np.flatnonzero(np.bitwise_or.reduce(_as_words(bitmask, logits), axis=1) == 0).tolist())


def apply_mask_unchecked(logits: Logits, bitmask: Bitmask | torch.Tensor) -> None:
    """Like `apply_mask`, for servers, where one request's dead end must not fail the batch."""
    if isinstance(logits, np.ndarray) or logits.is_cpu:
        scores = _as_rows(logits)
        logits_cpu.mask(scores, _as_words(bitmask, logits), scores)
    else:
        from handrail.engine import logits_gpu

        _check_fit(bitmask, logits)
        logits_gpu.mask(logits, bitmask)


def copy_masked(logits: Logits, bitmask: Bitmask | torch.Tensor, target: Logits) -> list[int]:
    """Write masked logits to `target`, and return the rows with nothing above -inf. Waits for a GPU."""
    if isinstance(target, np.ndarray) or target.is_cpu:
        scores, words = _as_rows(logits), _as_words(bitmask, logits)
        logits_cpu.mask(scores, words, _as_rows(target))
        return logits_cpu.dead_ends(scores, words)
    target[...] = logits
    apply_mask_unchecked(target, bitmask)
    peaks = target.amax(dim=-1).reshape(-1).tolist()
    return [row for row, peak in enumerate(peaks) if peak == -math.inf]


def masked_softmax(logits: Logits, bitmask: Bitmask | torch.Tensor) -> tuple[Logits, Logits]:
    """Return each row's probabilities under the mask, and the share the allowed tokens had without it.

    The logits are left untouched. Results are of the same library and device, in at least float32.
    """
    library = _library(logits)
    source = logits if isinstance(logits, np.ndarray) else logits.detach()
    raw = library.asarray(source, dtype=library.promote_types(logits.dtype, library.float32), copy=True)
    # An overflowed +inf would turn into NaN when the row's peak is subtracted.
    library.clip(raw, None, library.finfo(raw.dtype).max / 2, out=raw)
    weights = library.empty_like(raw)
    _refuse(copy_masked(raw, bitmask, weights))
    allowed_peak, allowed_total = _exponentiate(weights, library)
    raw_peak, raw_total = _exponentiate(raw, library)
    if library.isnan(raw_peak).any():
        raise HandrailError("the logits contain NaN")
    weights /= allowed_total
    allowed_mass = library.exp(allowed_peak - raw_peak) * allowed_total / raw_total
    return weights, library.clip(allowed_mass[..., 0], None, 1.0)


def _exponentiate(scores: Any, library: Any) -> tuple[Any, Any]:
    """Replace scores by exp(scores - peak), and return each row's peak and new total."""
    peak = library.amax(scores, axis=-1, keepdims=True)
    scores -= peak
    library.exp(scores, out=scores)
    return peak, scores.sum(axis=-1, keepdims=True)


def _refuse(dead_rows: list[int]) -> None:
    if dead_rows:
        raise DeadEndError(f"row {dead_rows[0]} has no allowed token whose logit is above -inf")


def _library(array: Any) -> Any:
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def _is_on_cpu(array: Any) -> bool:
    return isinstance(array, np.ndarray) or array.is_cpu


def _as_rows(logits: Any) -> NDArray[Any]:
    """Return a two-dimensional NumPy view."""
    if not isinstance(logits, np.ndarray):
        library = _library(logits)
        logits = logits.detach()
        logits = (logits.view(library.int16) if logits.dtype == library.bfloat16 else logits).numpy()
    return np.atleast_2d(logits)


def _as_words(bitmask: Any, logits: Any) -> Bitmask:
    _check_fit(bitmask, logits)
    return np.ascontiguousarray(
        np.atleast_2d(bitmask if isinstance(bitmask, np.ndarray) else bitmask.cpu().numpy())
    )


def _check_fit(bitmask: Any, logits: Any) -> None:
    if bitmask.dtype != _library(bitmask).int32:
        raise HandrailError(f"a mask holds int32 words, not {bitmask.dtype}; make it with allocate_mask")
    if not (logits.dtype.kind == "f" if isinstance(logits, np.ndarray) else logits.is_floating_point()):
        raise HandrailError(f"logits of type {logits.dtype} cannot hold -inf")
    if {logits.ndim, bitmask.ndim} - {1, 2} or math.prod(logits.shape[:-1]) != math.prod(bitmask.shape[:-1]):
        raise HandrailError(
            f"logits of shape {tuple(logits.shape)} do not fit a mask of shape {tuple(bitmask.shape)}"
        )
