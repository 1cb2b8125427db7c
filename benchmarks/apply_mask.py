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

import handrail as hr
from benchmarks.report import print_table
from benchmarks.vocabularies import llama3
from handrail.engine.logits import Bitmask

ROWS, WIDTH = 64, 128_256
ROUNDS = 15
SHARES = [0.003, 0.5, 0.9, 0.96, 0.99, 0.999, 1.0]
ASSIGNMENTS = 'start: (NAME " = " NAME ";" | "{}!")+\nNAME: /[A-Za-z_][A-Za-z0-9_]*/'
# What makes a row's constraint from a word of its own, and the text that it has read.
PLACES: dict[str, tuple[Callable[[str], Any], str]] = {
    "between JSON values": (lambda word: hr.json_schema({"items": {"enum": [1, word]}}), "[1,"),
    "in a grammar's identifier": (lambda word: hr.grammar(ASSIGNMENTS.format(word)), "total = pri"),
    "in a JSON string": (lambda word: hr.json_schema(list[str]) & hr.ban([word], match="prefix"), '["Dear'),
    "free text under a ban": (lambda word: hr.ban([word], match="prefix"), "We are"),
}


def workloads() -> Iterator[tuple[str, Bitmask]]:
    """Real masks of the Llama 3 vocabulary, then random ones."""
    tokenizer = llama3()
    vocabulary = hr.Vocabulary.from_tokenizer(tokenizer.native)
    words = [token.decode() for token in vocabulary.tokens if token.isalpha() and len(token) > 4][:ROWS]
    for label, (constrain, text) in PLACES.items():
        bitmask = hr.allocate_mask(ROWS, WIDTH)
        for row, word in enumerate(words):
            matcher = constrain(word).matcher(vocabulary)
            assert all(map(matcher.advance, tokenizer.encode(text)))
            matcher.fill_mask(bitmask, row)
        yield f"{label}, {np.unpackbits(bitmask.view(np.uint8)).mean():.1%}", bitmask
    random = np.random.default_rng(0)
    for share in SHARES:
        allowed = random.random((ROWS, WIDTH)) < share
        yield f"random, {share:.1%}", np.packbits(allowed, axis=1, bitorder="little").view(np.int32)


def with_xgrammar(logits: torch.Tensor, mask: torch.Tensor) -> None:
    xgrammar.apply_token_bitmask_inplace(logits, mask.to(logits.device, non_blocking=True))


def compare(original: torch.Tensor, mask: torch.Tensor) -> str:
    ours, theirs = original.clone(), original.clone()
    wait = torch.cuda.synchronize if original.is_cuda else lambda: None

    def microseconds(function: Callable[[Any, Any], None], logits: torch.Tensor) -> float:
        logits.copy_(original)
        wait()
        started = perf_counter()
        function(logits, mask)
        wait()
        return (perf_counter() - started) * 1e6

    rounds = [(microseconds(hr.apply_mask, ours), microseconds(with_xgrammar, theirs)) for _ in range(ROUNDS)]
    assert torch.equal(ours, theirs)
    our_time, their_time = map(median, zip(*rounds, strict=True))
    return f"{our_time:,.0f} / {their_time:,.0f} ({their_time / our_time:.2f}x)"


def main() -> None:
    torch.set_num_threads(1)
    masks = {label: torch.from_numpy(bitmask) for label, bitmask in workloads()}
    places = [("cpu", "cpu")] + [("cuda", "cpu"), ("cuda", "cuda")] * torch.cuda.is_available()
    for logits_device, mask_device in places:
        columns = {}
        for dtype in (torch.float32, torch.float16, torch.bfloat16):
            logits = torch.randn(ROWS, WIDTH, device=logits_device).to(dtype)
            columns[str(dtype)] = {
                label: compare(logits, mask.to(mask_device)) for label, mask in masks.items()
            }
        print_table(f"Handrail / XGrammar, µs; logits on {logits_device}, mask on {mask_device}", columns)


if __name__ == "__main__":
    main()
