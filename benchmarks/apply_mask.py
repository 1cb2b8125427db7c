"""Time `apply_mask` beside XGrammar's on 64 rows of 128,256 logits, on the CPU and on CUDA if there is one.

python -m benchmarks.apply_mask
"""

from collections.abc import Callable, Iterator
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np
import torch
import xgrammar

from benchmarks.report import print_table
from handrail.engine.logits import Bitmask, apply_mask

ROWS, WIDTH = 64, 128_256
ROUNDS = 15
# The share of tokens allowed: about 0.3% between JSON values and 96% inside a string.
SHARES = {"0.3% allowed": 0.003, "50% allowed": 0.5, "96% allowed": 0.96, "all allowed": 1.0}


def random_mask(share: float, random: np.random.Generator) -> Bitmask:
    return np.packbits(random.random((ROWS, WIDTH)) < share, axis=1, bitorder="little").view(np.int32)


def workloads() -> Iterator[tuple[str, list[Bitmask]]]:
    """Yield a mask for each round. Handrail remembers dense masks, so it also meets some only once."""
    random = np.random.default_rng(0)
    for label, share in SHARES.items():
        yield label, [random_mask(share, random)] * ROUNDS
    yield "96% allowed, never seen before", [random_mask(0.96, random) for _ in range(ROUNDS)]


def microseconds(function: Callable[[Any, Any], None], original: torch.Tensor, masks: list[Any]) -> float:
    logits = original.clone()
    wait = torch.cuda.synchronize if logits.is_cuda else lambda: None

    def timed(mask: Any) -> float:
        logits.copy_(original)
        wait()
        started = perf_counter()
        function(logits, mask)
        wait()
        return perf_counter() - started

    return median(map(timed, masks)) * 1e6


def with_xgrammar(logits: torch.Tensor, mask: torch.Tensor) -> None:
    xgrammar.apply_token_bitmask_inplace(logits, mask.to(logits.device, non_blocking=True))


def compare(logits: torch.Tensor, mask_device: str) -> None:
    columns: dict[str, dict[str, str]] = {"handrail, µs": {}, "xgrammar, µs": {}, "speed-up": {}}
    for label, arrays in workloads():
        masks = [torch.from_numpy(array).to(mask_device) for array in arrays]
        ours, theirs = microseconds(apply_mask, logits, masks), microseconds(with_xgrammar, logits, masks)
        for column, cell in zip(
            columns.values(), (f"{ours:,.0f}", f"{theirs:,.0f}", f"{theirs / ours:.2f}x"), strict=True
        ):
            column[label] = cell
    print_table(f"{logits.dtype} on {logits.device.type}, mask on {mask_device}", columns)


def main() -> None:
    torch.set_num_threads(1)
    places = [("cpu", "cpu")] + [("cuda", "cpu"), ("cuda", "cuda")] * torch.cuda.is_available()
    for logits_device, mask_device in places:
        for dtype in (torch.float32, torch.bfloat16):
            compare(torch.randn(ROWS, WIDTH, dtype=dtype, device=logits_device), mask_device)


if __name__ == "__main__":
    main()
