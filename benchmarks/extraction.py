"""Tokens a second on extraction tasks: Handrail beside transformers' `generate` with XGrammar's processor.

    python -m benchmarks.extraction TASKS.jsonl    # rows of {"prompt": ..., "schema": ...}

Both are greedy, in float32, one task at a time. Reading the prompt is timed, and so is Handrail's compiling
of the schema; XGrammar's is not.
"""

import argparse
import json
import time
from pathlib import Path

import jsonschema
import xgrammar
from transformers import AutoModelForCausalLM, AutoTokenizer
from xgrammar.contrib.hf import LogitsProcessor

import handrail as hr
from benchmarks.report import print_table


class Handrail:
    def __init__(self, name: str, draft: bool) -> None:
        self._model = hr.load(name, device="cpu", dtype="float32")
        self._draft = draft

    def run(self, prompt: str, schema: dict, max_tokens: int) -> tuple[str, int, float]:
        start = time.perf_counter()
        result = self._model.generate(
            prompt, hr.json_schema(schema), max_tokens=max_tokens, draft=self._draft
        )
        return result.text, result.output_tokens, time.perf_counter() - start


class XGrammar:
    def __init__(self, name: str) -> None:
        self._tokenizer = AutoTokenizer.from_pretrained(name)
        self._model = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
        info = xgrammar.TokenizerInfo.from_huggingface(
            self._tokenizer, vocab_size=self._model.config.vocab_size
        )
        self._compiler = xgrammar.GrammarCompiler(info)

    def run(self, prompt: str, schema: dict, max_tokens: int) -> tuple[str, int, float]:
        processor = LogitsProcessor(self._compiler.compile_json_schema(json.dumps(schema)))
        start = time.perf_counter()
        inputs = self._tokenizer.apply_chat_template(
            [{"role": "user", "content": prompt}], add_generation_prompt=True, return_tensors="pt"
        )
        output = self._model.generate(
            **inputs, max_new_tokens=max_tokens, do_sample=False, logits_processor=[processor]
        )[0, inputs["input_ids"].shape[1] :]
        return (
            self._tokenizer.decode(output, skip_special_tokens=True),
            len(output),
            time.perf_counter() - start,
        )


def is_valid(text: str, schema: dict) -> bool:
    try:
        jsonschema.validate(json.loads(text), schema, format_checker=jsonschema.FormatChecker())
    except (ValueError, jsonschema.ValidationError):
        return False
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--max-tokens", type=int, default=96)
    parser.add_argument("--undrafted", action="store_true", help="also run Handrail with draft=False")
    arguments = parser.parse_args()
    tasks = [json.loads(line) for line in arguments.tasks.read_text("utf-8").splitlines()]
    engines = {
        "transformers + XGrammar": XGrammar(arguments.model),
        "Handrail": Handrail(arguments.model, draft=True),
    }
    if arguments.undrafted:
        engines["Handrail, no drafts"] = Handrail(arguments.model, draft=False)
    for engine in engines.values():
        engine.run("Give a number.", {"type": "integer"}, 4)
    runs = {name: [] for name in engines}
    for task in tasks:
        for name, engine in engines.items():
            runs[name].append(engine.run(task["prompt"], task["schema"], arguments.max_tokens))

    speeds = {name: sum(row[1] for row in rows) / sum(row[2] for row in rows) for name, rows in runs.items()}
    columns = {
        name: {
            "valid": str(
                sum(is_valid(row[0], task["schema"]) for row, task in zip(rows, tasks, strict=True))
            ),
            "same text as Handrail": str(
                sum(a[0] == b[0] for a, b in zip(rows, runs["Handrail"], strict=True))
            ),
            "tokens a second": f"{speeds[name]:.1f}",
            "relative": f"{speeds[name] / speeds['transformers + XGrammar']:.2f}x",
        }
        for name, rows in runs.items()
    }
    print_table(f"{len(tasks)} tasks", columns)


if __name__ == "__main__":
    main()
