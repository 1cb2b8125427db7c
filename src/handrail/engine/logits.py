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

    Raises DeadEndError if a row has no allowed token, or only ones whose logit is -inf already.
    """
    allowed = _unpack(bitmask, logits.shape)
    if isinstance(logits, np.ndarray):
        np.copyto(logits, -np.inf, where=~allowed)
        stuck = logits.max(axis=-1) == -np.inf
    else:
        logits.masked_fill_(sys.modules["torch"].from_numpy(~allowed).to(logits.device), -math.inf)
        stuck = logits.amax(dim=-1) == -math.inf
    if stuck.any():
        raise DeadEndError("no allowed token has a logit above -inf")


def masked_softmax(logits: Logits, bitmask: Bitmask | torch.Tensor) -> tuple[Logits, Logits]:
    """Return each row's probabilities under the mask, and the share the allowed tokens had without it.

    The logits are left untouched. Results are of the same library and device, in at least float32.
    """
    library: Any = np if isinstance(logits, np.ndarray) else sys.modules["torch"]
    source = logits if isinstance(logits, np.ndarray) else logits.detach()
    raw = library.asarray(source, dtype=library.promote_types(logits.dtype, library.float32), copy=True)
    # An overflowed +inf would turn into NaN when the row's peak is subtracted.
    library.clip(raw, None, library.finfo(raw.dtype).max / 2, out=raw)
    weights = library.asarray(raw, copy=True)
    apply_mask(weights, bitmask)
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


def _unpack(bitmask: Bitmask | torch.Tensor, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    words = np.atleast_2d(bitmask if isinstance(bitmask, np.ndarray) else bitmask.cpu().numpy())
    if words.dtype != np.int32:
        raise HandrailError(f"a mask holds int32 words, not {words.dtype}; make it with allocate_mask")
    if len(shape) not in (1, 2) or words.shape[:-1] != (math.prod(shape[:-1]),):
        raise HandrailError(f"logits of shape {tuple(shape)} do not fit a mask of shape {words.shape}")
    packed = np.ascontiguousarray(words).view(np.uint8)
    return np.unpackbits(packed, axis=1, count=shape[-1], bitorder="little").view(np.bool_).reshape(shape)
