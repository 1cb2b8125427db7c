"""Replay a corpus of JSON Schemas through Handrail and its peers, and print coverage and timings.

    python -m benchmarks.maskbench maskbench.jsonl.xz --limit 500

The corpus is JSON Lines, plain or .xz, each with `name`, `schema` and `tests[{valid, data}]`. A schema passes
when it compiles, each valid instance passes every mask and ends complete, and no invalid one does. A step is
one mask and one advance; the first mask runs from the schema to the first filled mask. Engines run in turn on
one thread, meet each schema once, with the collector on, and are timed on the schemas that all of them pass.
"""

import argparse
import json
import lzma
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from benchmarks.engines import ENGINES, Engine, Handrail
from benchmarks.languages import SENTENCES, in_language
from benchmarks.moves import MOVES
from benchmarks.replay import Case, Instance, Run, run
from benchmarks.report import print_report
from benchmarks.vocabularies import VOCABULARIES, Tokenizer

SPELLINGS = {
    "dumps": partial(json.dumps, ensure_ascii=False),
    "compact": partial(json.dumps, ensure_ascii=False, separators=(",", ":")),
    "indent": partial(json.dumps, ensure_ascii=False, indent=2),
    "ascii": partial(json.dumps, ensure_ascii=True),
}
CONTEXT_BYTES = 60


def read_cases(
    path: Path,
    tokenizer: Tokenizer,
    spelling: str,
    offset: int,
    limit: int | None,
    language: str | None = None,
) -> list[Case]:
    def to_case(row: dict[str, Any]) -> Case:
        spell = SPELLINGS[spelling]
        tests = in_language(row["schema"], row["tests"], language) if language else row["tests"]
        instances = [Instance(test["valid"], tokenizer.encode(spell(test["data"]))) for test in tests]
        return Case(row["name"], "json_schema", row["schema"], instances)

    with lzma.open(path) if path.suffix == ".xz" else path.open("rb") as file:
        lines = islice(filter(bytes.strip, file), offset, None if limit is None else offset + limit)
        return [to_case(json.loads(line)) for line in lines]


def write_failures(path: Path, cases: list[Case], handrail: Run, tokens: list[bytes]) -> None:
    with path.open("w") as file:
        for case, outcome in zip(cases, handrail.outcomes, strict=True):
            for fault, error, test, taken in outcome.failures:
                record = {"name": case.name, "fault": fault, "test": test, "offset": None, "error": error}
                if test is not None:
                    pieces = [tokens[token_id] for token_id in case.instances[test].token_ids]
                    before, after = b"".join(pieces[:taken]), b"".join(pieces[taken:])
                    record["offset"] = len(before)
                    record["before"] = before[-CONTEXT_BYTES:].decode(errors="replace")
                    record["after"] = after[:CONTEXT_BYTES].decode(errors="replace")
                print(json.dumps(record), file=file)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--offset", type=int, default=0, help="skip this many schemas")
    parser.add_argument("--limit", type=int, help="replay at most this many schemas")
    parser.add_argument("--vocabulary", choices=VOCABULARIES, default="llama3")
    parser.add_argument("--spelling", choices=SPELLINGS, default="dumps")
    parser.add_argument(
        "--key-order", choices=["declared", "any"], default="declared", help="Handrail's policy"
    )
    parser.add_argument("--max-tokens", type=int, help="also run Handrail under this budget")
    parser.add_argument(
        "--language", choices=SENTENCES, help="put the prose of valid instances in this language"
    )
    parser.add_argument("--moves", choices=MOVES, help="do this in each step too (Handrail and llguidance)")
    parser.add_argument("--timeout", type=float, default=30, help="seconds an engine may spend on one schema")
    parser.add_argument("--chart", type=Path, help="draw the headline figures to this image")
    parser.add_argument("--failures", type=Path, help="write Handrail's failures here, as JSON Lines")
    arguments = parser.parse_args()
    if not arguments.corpus.is_file():
        parser.error(f"no such file: {arguments.corpus}")
    if arguments.failures and "handrail" not in arguments.engines:
        parser.error("--failures needs handrail among the engines")
    if arguments.moves and not set(arguments.engines) <= {"handrail", "llguidance"}:
        parser.error("--moves needs --engines handrail llguidance")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    tokenizer = VOCABULARIES[arguments.vocabulary]()
    cases = read_cases(
        arguments.corpus, tokenizer, arguments.spelling, arguments.offset, arguments.limit, arguments.language
    )
    if not cases:
        raise SystemExit("there are no schemas in that range")
    engines = ENGINES | {"handrail": partial(Handrail, key_order=arguments.key_order)}

    def make(name: str, **options: Any) -> Engine:
        engine = engines[name](tokenizer, **options)
        engine.moves = MOVES.get(arguments.moves)
        return engine

    runs = {name: run(partial(make, name), cases, arguments.timeout) for name in arguments.engines}
    if arguments.max_tokens:
        budgeted = partial(make, "handrail", max_tokens=arguments.max_tokens)
        runs["handrail with a budget"] = run(budgeted, cases, arguments.timeout)
    print_report(cases, runs, arguments.chart)
    if arguments.failures:
        write_failures(arguments.failures, cases, runs["handrail"], tokenizer.table.tokens)


if __name__ == "__main__":
    main()
