"""Mask torch logits on an accelerator, without ever waiting for it."""

import math
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec

import numpy as np
import torch
from numpy.typing import NDArray


def mask(logits: torch.Tensor, bitmask: NDArray[np.int32] | torch.Tensor) -> None:
    words = _upload(bitmask, logits.device)
    if logits.ndim == 1 or words.ndim == 1:
        logits, words = torch.atleast_2d(logits, words)  # type: ignore[no-untyped-call]
    _masker(logits.device.type)(logits, words)


def mask_with_torch(logits: torch.Tensor, words: torch.Tensor) -> None:
    """Mask on any device, where there is no Triton."""
    width = min(logits.shape[1], words.shape[1] * 32)
    bits = 1 << torch.arange(8, dtype=torch.uint8, device=words.device)
    banned = (words.contiguous().view(torch.uint8)[:, :, None] & bits).flatten(1) == 0
    logits[:, :width].masked_fill_(banned[:, :width], -math.inf)
    logits[:, width:] = -math.inf


@cache
def _masker(device_type: str) -> Callable[[torch.Tensor, torch.Tensor], None]:
    if device_type != "cuda" or find_spec("triton") is None:
        return mask_with_torch
    from handrail.engine.logits_triton import mask_with_triton

    return mask_with_triton


def _upload(bitmask: NDArray[np.int32] | torch.Tensor, device: torch.device) -> torch.Tensor:
    if isinstance(bitmask, torch.Tensor) and not bitmask.is_cpu:
        return bitmask.to(device)
    # The caller may refill its mask while the transfer is queued. torch keeps this buffer until it is done.
    pinned = device.type == "cuda"
    staging = torch.empty(bitmask.shape, dtype=torch.int32, device="cpu", pin_memory=pinned)
    staging.copy_(torch.as_tensor(bitmask, device="cpu"))
    return staging.to(device, non_blocking=pinned)
