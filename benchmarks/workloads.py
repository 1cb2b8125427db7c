"""Time whole requests beside llguidance, on large inputs, lists, grammars and text in other languages.

    python -m benchmarks.workloads large
    python -m benchmarks.workloads lists
    python -m benchmarks.workloads grammars [--cases grammars.jsonl]
    python -m benchmarks.workloads languages

A request is the first mask and then every step of valid texts. Each case runs in a new process with cold
caches, and the fastest of three turns counts.
`--cases` adds JSON Lines with `name`, `kind`, `spec` and `accept`.
"""

import argparse
import json
import random
import string
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from benchmarks.engines import ENGINES
from benchmarks.languages import SENTENCES
from benchmarks.replay import Case, Instance, Outcome, run_cold
from benchmarks.report import print_table
from benchmarks.vocabularies import VOCABULARIES

DATA = Path(__file__).with_name("data")
Workload = tuple[str, str, Any, list[str]]


def words(count: int, seed: int = 0) -> list[str]:
    rng = random.Random(seed)
    found: dict[str, None] = {}
    while len(found) < count:
        found["".join(rng.choices(string.ascii_lowercase, k=rng.randint(4, 10)))] = None
    return list(found)


def prose(length: int) -> str:
    sentence = "The ferry leaves at nine, and the last one back is at half past six on weekdays. "
    return (sentence * (length // len(sentence) + 1))[:length]


def _only(name: str, schema: Any) -> dict[str, Any]:
    return {"type": "object", "properties": {name: schema}, "required": [name], "additionalProperties": False}


def _nested(depth: int, is_ambiguous: bool) -> tuple[dict[str, Any], str]:
    levels: dict[str, Any] = {"0": {"type": "integer"}}
    for level in range(1, depth + 1):
        inner = _only("x", {"$ref": f"#/$defs/{level - 1}"})
        wider = inner | {"properties": inner["properties"] | {"y": {"type": "null"}}}
        levels[str(level)] = {"anyOf": [inner, wider]} if is_ambiguous else inner
    return {"$ref": f"#/$defs/{depth}", "$defs": levels}, '{"x": ' * depth + "1" + "}" * depth


def large(scale: int) -> Iterator[Workload]:
    def schema(name: str, source: Any, *values: Any) -> Workload:
        return name, "json_schema", source, [json.dumps(value) for value in values]

    members, keys, entries = words(10_000 * scale), words(2_000 * scale), words(1_000 * scale)
    yield schema(
        f"enum of {len(members):,}", {"type": "array", "items": {"enum": members}}, members[:: scale * 200]
    )
    optional = {"properties": dict.fromkeys(keys, {"type": "integer"}), "additionalProperties": False}
    yield schema(f"{len(keys):,} optional properties", optional, dict.fromkeys(keys[::10], 1))
    most = 100_000 * scale
    yield schema(f"maxLength {most:,}", {"type": "string", "maxLength": most}, prose(most // 20))
    yield schema(
        f"maxItems {most:,}", {"items": {"type": "integer"}, "maxItems": most}, list(range(most // 100))
    )
    for name, depth in (("nesting", 200 * scale), ("ambiguous anyOf", 30 * scale)):
        source, text = _nested(depth, name != "nesting")
        yield f"{name} {depth:,} deep", "json_schema", source, [text]
    letters = "".join(random.Random(0).choices(["Straße", "чай", "保存", "lighthouse", "νερό"], k=50 * scale))
    yield rf"\p{{L}}{{1,{255 * scale}}}", "regex", rf"\p{{L}}{{1,{255 * scale}}}", [letters[: 255 * scale]]
    table = {"additionalProperties": {"type": "integer"}}
    yield schema(f"map of {len(entries):,} keys", table, dict.fromkeys(entries, 1))
    rows = [{"id": number, "note": prose(40 + number % 50)} for number in range(4_200 * scale)]
    row = {"properties": {"id": {"type": "integer"}, "note": {"type": "string"}}, "required": ["id", "note"]}
    yield schema(f"output of {100_000 * scale:,} tokens", {"items": row}, rows)


def lists(scale: int) -> Iterator[Workload]:
    """Long lists, written in each of the other ways that people do."""
    members = words(10_000 * scale)
    some, count = members[:: scale * 200], f"{len(members):,}"
    yield f"regex of {count} words", "regex", f"(({'|'.join(members)}) ?)+", [" ".join(some)]
    source = 'root ::= word (" " word)*\nword ::= ' + " | ".join(map(json.dumps, members))
    yield f"GBNF of {count} words", "gbnf", source, [" ".join(some)]
    constants = {"items": {"anyOf": [{"const": word, "title": word.title()} for word in members]}}
    yield f"anyOf of {count} constants", "json_schema", constants, [json.dumps(some)]
    names = members[: 200 * scale]
    rules = "".join(f'call_{name}: "{name}(" start ")"\n' for name in names)
    source = f"start: ({' | '.join(f'call_{name}' for name in names)})*\n{rules}"
    yield f"grammar of {len(names):,} calls", "lark", source, ["".join(f"{x}({x}())" for x in names[:50])]
    keys = members[: 2_000 * scale]
    form = {"properties": dict.fromkeys(keys, {"type": "string"}), "required": keys}
    yield f"{len(keys):,} required properties", "json_schema", form, [json.dumps(dict.fromkeys(keys, "v"))]
    items = members[: 500 * scale]
    yield f"{len(items):,} unique strings", "json_schema", {"uniqueItems": True}, [json.dumps(items)]


def grammars(path: Path | None) -> Iterator[Workload]:
    for line in path.read_text(encoding="utf-8").splitlines() if path else []:
        case = json.loads(line)
        # llguidance refuses a comment before the first terminal.
        texts = [text.partition("\n")[2] if text.startswith("--") else text for text in case["accept"]]
        yield case["name"], case["kind"], case["spec"], texts
    for file in sorted([*DATA.glob("*.lark"), *DATA.glob("*.gbnf")]):
        source, text = (each.read_text(encoding="utf-8") for each in (file, file.with_suffix(".txt")))
        yield file.name, file.suffix[1:], source, [text.removesuffix("\n")]
    for count in (200, 2_000):
        items = ", ".join(words(count))
        yield f"right recursion, {count:,} items", "lark", 'start: /[a-z]+/ (", " start)?', [items]


def languages() -> Iterator[Workload]:
    """The same shapes in each language: free strings, an enum and keys in that language, and a pattern."""
    for name, sentences in SENTENCES.items():
        labels = [sentence[:8] for sentence in sentences]
        properties = {
            labels[0]: {"enum": labels},
            "summary": {"type": "string", "minLength": 1, "maxLength": 200},
            "title": {"type": "string", "pattern": r"^\S.*\S$"},
            "notes": {"type": "array", "items": {"type": "string"}},
        }
        schema = {"type": "object", "properties": properties, "required": list(properties)}
        value = dict(zip(properties, [labels[1], *sentences[:2], sentences], strict=True))
        yield f"{name}, JSON", "json_schema", schema, [json.dumps(value, ensure_ascii=False)]
        yield f"{name}, regex", "regex", r"[\p{L}\p{M}\p{P} ]{1,400}", [" ".join(sentences)]


def describe(ours: Outcome, theirs: Outcome) -> dict[str, str]:
    def figures(outcome: Outcome) -> list[float]:
        mean_step_ns = sum(outcome.steps_ns) / len(outcome.steps_ns)
        return [outcome.first_mask_ns / 1e6, mean_step_ns / 1e3, outcome.request_ms]

    labels = ["first mask, ms", "mean step, µs", "request, ms"]
    if ours.failures:
        return dict.fromkeys([*labels, "request, times faster"], ours.verdict)
    if theirs.failures:
        cells = {label: f"{value:,.1f}" for label, value in zip(labels, figures(ours), strict=True)}
        return cells | {"request, times faster": f"llguidance {theirs.verdict}"}
    pairs = list(zip(figures(ours), figures(theirs), strict=True))
    cells = {label: f"{mine:,.1f} / {other:,.1f}" for label, (mine, other) in zip(labels, pairs, strict=True)}
    return cells | {"request, times faster": f"{pairs[-1][1] / pairs[-1][0]:.1f}"}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("suite", choices=["large", "lists", "grammars", "languages"])
    parser.add_argument("--cases", type=Path)
    parser.add_argument("--only", default="", help="run the cases whose name holds this")
    parser.add_argument("--vocabulary", choices=VOCABULARIES, default="llama3")
    parser.add_argument("--timeout", type=float, default=20)
    arguments = parser.parse_args()
    tokenizer = VOCABULARIES[arguments.vocabulary]()
    suites = {
        "large": chain(large(1), large(10)),
        "lists": chain(lists(1), lists(10)),
        "grammars": grammars(arguments.cases),
        "languages": languages(),
    }
    rows = {}
    for name, kind, source, texts in suites[arguments.suite]:
        if arguments.only in name:
            case = Case(name, kind, source, [Instance(True, tokenizer.encode(text)) for text in texts])
            engines = [partial(ENGINES[engine], tokenizer) for engine in ("handrail", "llguidance")]
            rows[name] = describe(*run_cold(engines, case, arguments.timeout))
    labels = next(iter(rows.values()))
    print_table(
        "Handrail / llguidance", {label: {name: row[label] for name, row in rows.items()} for label in labels}
    )


if __name__ == "__main__":
    main()
