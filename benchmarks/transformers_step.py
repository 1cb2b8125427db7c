"""Time one call of the transformers logits processor, mask applied, beside XGrammar's.

    python -m benchmarks.transformers_step maskbench.jsonl.xz

Each row replays a valid instance of its own schema with the Llama 3 vocabulary, after a prompt of 200 tokens.
Compiling is not timed, but Handrail's lazy work is, since no schema has been seen before.
"""

import argparse
import json
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import torch
import xgrammar
from xgrammar.contrib.hf import LogitsProcessor as XGrammarProcessor

import handrail as hr
from benchmarks.maskbench import read_cases
from benchmarks.report import print_table
from benchmarks.vocabularies import Tokenizer, llama3_transformers
from handrail.hosts.transformers import LogitsProcessor

PROMPT_TOKENS = 200
STEPS = 40
# XGrammar takes many seconds to compile a large schema.
SCHEMA_CHARACTERS = 1500


class Row(NamedTuple):
    constraint: Any
    grammar: xgrammar.CompiledGrammar
    token_ids: list[int]


def usable_rows(corpus: Path, tokenizer: Tokenizer) -> Iterator[Row]:
    """Yield schemas with an instance that is long enough and that both engines accept."""
    compiler = xgrammar.GrammarCompiler(
        xgrammar.TokenizerInfo.from_huggingface(tokenizer.native), max_threads=1
    )
    for case in read_cases(corpus, tokenizer, "dumps", 0, 1500):
        valid = [instance.token_ids for instance in case.instances if instance.valid]
        if not valid or len(valid[0]) < STEPS or len(json.dumps(case.source)) > SCHEMA_CHARACTERS:
            continue
        try:
            constraint = hr.json_schema(case.source)
            grammar = compiler.compile_json_schema(json.dumps(case.source), strict_mode=False)
        except (hr.ConstraintError, RuntimeError):
            continue
        is_accepted = all(map(xgrammar.GrammarMatcher(grammar).accept_token, valid[0]))
        if is_accepted and constraint.matches(tokenizer.native.decode(valid[0])):
            yield Row(constraint, grammar, valid[0][:STEPS])


def step_seconds(processor: Callable[..., Any], rows: list[Row], logits: torch.Tensor) -> float:
    token_ids = torch.tensor([[1000] * PROMPT_TOKENS + row.token_ids for row in rows], device=logits.device)
    wait = torch.cuda.synchronize if logits.is_cuda else lambda: None
    total = 0.0
    for step in range(STEPS):
        # Like generate, hand over fresh tensors at each step.
        input_ids, scores = token_ids[:, : PROMPT_TOKENS + step].clone(), logits[: len(rows)].clone()
        wait()
        started = perf_counter()
        scores = processor(input_ids, scores)
        wait()
        total += perf_counter() - started
    return total / STEPS


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    tokenizer = llama3_transformers()
    logits = torch.randn(64, len(tokenizer.table.tokens), device=arguments.device)
    rows = usable_rows(arguments.corpus, tokenizer)
    columns = {}
    for size in (1, 64):
        chosen = list(islice(rows, 64))
        batches = [chosen[start : start + size] for start in range(0, len(chosen), size)]
        ours = theirs = 0.0
        for batch in batches:
            ours += step_seconds(
                LogitsProcessor([row.constraint for row in batch], tokenizer.native), batch, logits
            )
            theirs += step_seconds(XGrammarProcessor([row.grammar for row in batch]), batch, logits)
        columns[f"batch {size}"] = {
            "handrail, µs": f"{ours / len(batches) * 1e6:,.0f}",
            "xgrammar, µs": f"{theirs / len(batches) * 1e6:,.0f}",
            "speed-up": f"{theirs / ours:.2f}x",
        }
    print_table(f"mean step on {logits.device.type}", columns)


if __name__ == "__main__":
    main()
