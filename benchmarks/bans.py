"""Time a ban of 10 phrases and one of 10,000, on free text and inside a JSON string.

    python -m benchmarks.bans

The phrases are English words from the vocabulary, so the text keeps beginning banned ones. The text is the
Apache licence, read once with cold caches.
"""

import json
import random
import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import handrail as hr
from benchmarks.engines import Handrail, LLGuidance, Start
from benchmarks.replay import Case, Instance, Outcome, run_cold
from benchmarks.report import print_table
from benchmarks.vocabularies import llama3


class Banning(Handrail):
    def build(self, kind: str, source: Any) -> hr.Constraint:
        ban = hr.ban(source)
        return hr.json_schema({"type": "string"}) & ban if kind == "json_schema" else ban


class Excluding(LLGuidance):
    def compile(self, kind: Any, source: Any) -> Start:
        words = "|".join(source)
        return super().compile("lark", f"start: TEXT\nTEXT: ~/(?is:(.*\\W)?({words})(\\W.*)?)/")


def _request(outcome: Outcome) -> str:
    return outcome.verdict if outcome.failures else f"{outcome.request_ms:,.1f}"


def main() -> None:
    tokenizer = llama3()
    text = " ".join((Path(__file__).parent.parent / "LICENSE").read_text(encoding="utf-8").split())
    known = {token[1:].decode() for token in tokenizer.table.tokens if re.fullmatch(rb" [a-z]{4,}", token)}
    phrases = random.Random(0).sample(sorted(known - set(re.findall("[a-z]+", text.lower()))), 10_000)
    columns = {}
    for label, kind, spelled in (("text", "regex", text), ("JSON string", "json_schema", json.dumps(text))):
        for count in (10, 10_000):
            case = Case(label, kind, phrases[:count], [Instance(True, tokenizer.encode(spelled))])
            engines = [Banning, Excluding] if label == "text" else [Banning]
            outcome, *theirs = run_cold([partial(engine, tokenizer) for engine in engines], case, 20)
            assert not outcome.failures, outcome.failures
            columns[f"{label}, {count:,}"] = {
                "first mask, ms": f"{outcome.first_mask_ns / 1e6:.1f}",
                "step mean, µs": f"{np.mean(outcome.steps_ns) / 1e3:.1f}",
                "step median, µs": f"{np.median(outcome.steps_ns) / 1e3:.1f}",
                "request, ms": _request(outcome),
                "llguidance's request, ms": "".join(map(_request, theirs)),
            }
    print_table("phrases", columns)


if __name__ == "__main__":
    main()
