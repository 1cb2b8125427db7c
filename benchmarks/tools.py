"""Time Handrail and llguidance on replies that call some of many tools.

    python -m benchmarks.tools maskbench.jsonl.xz --tools 300

Each tool takes one object schema of the corpus that both engines pass, and each reply is a sentence and two
calls in the Hermes format with the corpus's valid instances as arguments. The first mask runs from the tool
definitions to the first filled mask. No schema is in two tool sets, and neither engine has met one before.
"""

import argparse
import json
import lzma
import random
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from benchmarks.engines import Handrail, LLGuidance, Start
from benchmarks.replay import Case, Instance, run
from benchmarks.report import print_report
from benchmarks.vocabularies import VOCABULARIES, Tokenizer

VERBS = ["get", "list", "create", "update", "delete", "search", "send", "check", "export", "cancel"]
OWNERS = ["user", "order", "invoice", "ticket", "repo", "calendar", "account", "flight", "team", "device"]
THINGS = [
    "",
    "_status",
    "_details",
    "_history",
    "_comment",
    "_file",
    "_report",
    "_labels",
    "_by_id",
    "_stats",
]
NAMES = [f"{verb}_{owner}{thing}" for verb in VERBS for owner in OWNERS for thing in THINGS]
REPLIES = 40


class HandrailTools(Handrail):
    def build(self, kind: Any, source: Any) -> Any:
        return self.library.tool_calls(source, format="hermes")


class LLGuidanceTools(LLGuidance):
    def compile(self, kind: Any, source: Any) -> Start:
        """Like the grammar that llguidance's StructTag writes, but with one lazy opening for all tools."""
        lines = [
            'start: (opening call "}\\n</tool_call>")* TEXT',
            "TEXT: /(.|\\n)*/",
            'opening[lazy]: TEXT "<tool_call>"',
            "call: " + " | ".join(f"tool_{index}" for index in range(len(source))),
        ]
        for index, tool in enumerate(source):
            head = json.dumps(f'\n{{"name": "{tool["name"]}", "arguments": ')
            lines.append(f"tool_{index}: {head} %json {json.dumps(tool['parameters'])}")
        return super().compile("lark", "\n".join(lines))


def tool_case(name: str, rows: list[dict[str, Any]], tokenizer: Tokenizer, replies: int) -> Case:
    rng = random.Random(name)
    named = list(zip(rng.sample(NAMES, len(rows)), rows, strict=True))
    instances = []
    for _ in range(replies):
        text = "Let me look that up for you."
        for tool, row in rng.choices(named, k=2):
            call = json.dumps({"name": tool, "arguments": row["arguments"]}, ensure_ascii=False)
            text += f"\n<tool_call>\n{call}\n</tool_call>"
        instances.append(Instance(True, tokenizer.encode(text)))
    return Case(name, "lark", [{"name": tool, "parameters": row["schema"]} for tool, row in named], instances)


def read_rows(path: Path, longest: int) -> Iterator[dict[str, Any]]:
    with lzma.open(path) if path.suffix == ".xz" else path.open("rb") as file:
        for row in map(json.loads, filter(bytes.strip, file)):
            schema, valid = row["schema"], [test["data"] for test in row["tests"] if test["valid"]]
            if valid and schema.get("type") == "object" and len(json.dumps(schema)) <= longest:
                yield {"schema": schema, "arguments": valid[0]}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--tools", type=int, default=300, help="tools in one set")
    parser.add_argument("--sets", type=int, default=5)
    parser.add_argument("--longest", type=int, default=1500, help="leave out schemas of more characters")
    parser.add_argument("--vocabulary", choices=VOCABULARIES, default="llama3")
    arguments = parser.parse_args()
    tokenizer, size = VOCABULARIES[arguments.vocabulary](), arguments.tools
    engines = {
        "handrail": partial(HandrailTools, tokenizer),
        "llguidance": partial(LLGuidanceTools, tokenizer),
    }

    rows = list(islice(read_rows(arguments.corpus, arguments.longest), size * arguments.sets * 3 // 2))
    trials = [tool_case(str(index), [row], tokenizer, 1) for index, row in enumerate(rows)]
    outcomes = zip(*(run(engine, trials, 30).outcomes for engine in engines.values()), strict=True)
    rows = [row for row, pair in zip(rows, outcomes, strict=True) if not any(each.failures for each in pair)]
    cases = [
        tool_case(f"set {index}", rows[index * size : (index + 1) * size], tokenizer, REPLIES)
        for index in range(min(arguments.sets, len(rows) // size))
    ]
    if not cases:
        raise SystemExit(f"the corpus has only {len(rows)} schemas that both engines pass")
    print_report(cases, {name: run(engine, cases, 60) for name, engine in engines.items()})


if __name__ == "__main__":
    main()
