"""Walk at random through the masks of a corpus's schemas, and have `jsonschema` judge each output.

    python -m benchmarks.walks maskbench.jsonl.xz [--limit N]

Each schema gets one free walk, finished by `completion`, and one under a token budget. The vocabulary is
Llama 3's. The validator reads numbers exactly, and patterns by the `regex` package in ASCII mode.
"""

import argparse
import json
import lzma
import random
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

import handrail as hr
from benchmarks.vocabularies import llama3
from tests.validator import first_error

FREE_STEPS = 60


class Walker:
    def __init__(self) -> None:
        self.vocab = hr.Vocabulary.from_tokenizer(llama3().native)
        self.bitmask = hr.allocate_mask(1, self.vocab.size)
        # Most tokens are words, so a uniform choice would never leave a string.
        structural = [bool(set(token) & set(b'"{}[],:')) for token in self.vocab.tokens]
        self.structural = np.packbits(structural, bitorder="little").view(np.int32)

    def choose(self, rng: random.Random) -> int:
        words = self.bitmask[0]
        if rng.random() < 0.4 and (words & self.structural).any():
            words = words & self.structural
        index = int(rng.choice(np.flatnonzero(words)))
        return 32 * index + rng.choice([bit for bit in range(32) if int(words[index]) >> bit & 1])

    def walk(self, constraint: hr.Constraint, rng: random.Random, max_tokens: int | None) -> str:
        matcher = constraint.matcher(self.vocab, max_tokens=max_tokens)
        data = b""
        for _ in range(max_tokens or FREE_STEPS):
            matcher.fill_mask(self.bitmask, 0)
            token = self.choose(rng)
            assert matcher.advance(token), "fill_mask and advance disagree"
            if matcher.is_finished:
                return data.decode()
            data += self.vocab.tokens[token]
        assert max_tokens is None, "the output ran past its budget"
        rest = matcher.completion()
        if rest is None:
            raise hr.DeadEndError("no completion")
        return (data + rest).decode()

    def tight_budget(self, constraint: hr.Constraint, rng: random.Random) -> int:
        try:
            constraint.matcher(self.vocab, max_tokens=0)
        except hr.BudgetError as error:
            if error.needed is not None:
                return error.needed + rng.choice([0, 5, 20, 40])
        raise hr.DeadEndError("no completion")

    def verdict(self, schema: Any, is_budgeted: bool, rng: random.Random) -> tuple[str, str]:
        try:
            constraint = hr.json_schema(schema)
        except hr.ConstraintError:
            return "refused", ""
        try:
            text = self.walk(constraint, rng, self.tight_budget(constraint, rng) if is_budgeted else None)
        except hr.DeadEndError as error:
            return ("FAULT: dead end", str(error)) if constraint.is_exact else ("inexact, dead end", "")
        except (AssertionError, hr.HandrailError) as error:
            return "FAULT: error", repr(error)
        try:
            problem = first_error(schema, text)
        except Exception:
            return "the validator failed", ""
        return ("valid", "") if problem is None else ("FAULT: invalid", problem)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--offset", type=int, default=0)
    parser.add_argument("--limit", type=int)
    arguments = parser.parse_args()
    walker = Walker()
    counts: dict[str, Counter[str]] = {"free": Counter(), "budgeted": Counter()}
    with lzma.open(arguments.corpus) as file:
        for row in map(json.loads, islice(islice(file, arguments.offset, None), arguments.limit)):
            for kind, tally in counts.items():
                verdict, detail = walker.verdict(
                    row["schema"], kind == "budgeted", random.Random(row["name"])
                )
                tally[verdict] += 1
                if detail:
                    print(row["name"], kind, verdict, ascii(detail[:200]), flush=True)
    for kind, tally in counts.items():
        print(kind, dict(tally))


if __name__ == "__main__":
    main()
