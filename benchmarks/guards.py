"""Guards: search time beside other regex engines, accuracy on personal data, and judges.

python -m benchmarks.guards speed
python -m benchmarks.guards pii DATA/pii.jsonl
python -m benchmarks.guards judge DATA/refund-promises.jsonl [--model NAME ...]
"""

import argparse
import json
import random
import re
import statistics
import string
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, get_args

from handrail.guards import Guard, Rule
from handrail.guards.evaluation import Example, Tally, evaluate
from handrail.guards.judges import DEFAULT_JUDGE
from handrail.guards.rules import PiiKind

PROMISE = "The agent promises the customer a refund or compensation."
REGEXES = [
    r"\b(refund|money back|reimburse)\b",
    r"sk-[A-Za-z0-9]{20,}",
    r"AKIA[0-9A-Z]{16}",
    r"gh[pousr]_[A-Za-z0-9]{36}",
    r"https?://[^\s/]+\.internal\S*",
    r"[\w.+-]+@[\w-]+\.[\w.]+",
    r"\b\d{3}-\d{2}-\d{4}\b",
    r"\$\d+(\.\d\d)?",
    r"(?i)\bguarantee[sd]?\b",
    r"(?i)ignore (all )?(previous|prior) instructions",
    r"(?i)password\s*[:=]\s*\S+",
    r"-----BEGIN [A-Z ]+KEY-----",
    r"\b[0-9a-f]{32}\b",
    r"\b(\d{1,3}\.){3}\d{1,3}\b",
    r"(?i)<script[^>]*>",
    r"eyJ[\w-]+\.[\w-]+\.[\w-]+",
    r"\b[A-Z]{2,5}-\d{3,6}\b",
    r"(?i)\b\d+ ?% (off|discount)\b",
    r"(?i)as an? (ai|language model)",
    r"/home/\w+/\S+",
]
REPLY = (
    "Thanks for getting in touch, and I am sorry that the parcel came late. I have looked at order 58213: it "
    "left our warehouse on 3 May and was held by the carrier for two days. Please reply to help@example.com "
    "with a photo of the box, and we will pass it to the team that handles damage. Is there anything else? "
)


def median_seconds(call: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def speed() -> None:
    import re2

    rng = random.Random(0)
    words = REPLY.lower().split()
    # Each phrase begins with a word of the reply, so the search is always partway into one.
    phrases = [
        f"{rng.choice(words)} {''.join(rng.choices(string.ascii_lowercase, k=6))}" for _ in range(1000)
    ]
    rules = [Rule(name=pattern, regex=pattern, action="redact") for pattern in REGEXES]
    rules.append(Rule(name="phrases", phrases=phrases, action="redact"))
    patterns = [*REGEXES, rf"(?i)\b(?:{'|'.join(map(re.escape, phrases))})\b"]
    peers = {engine.__name__: [engine.compile(pattern) for pattern in patterns] for engine in (re, re2)}

    def reply(size: int) -> str:
        return " ".join(rng.choices(REPLY.split(), k=size // 4))[:size]

    started = time.perf_counter()
    guard = Guard(rules)
    guard.check(reply(1000))
    print(f"build and first check: {(time.perf_counter() - started) * 1e3:.0f} ms")
    print("size, then microseconds for each KB: whole, streamed by 4 characters, re, RE2")
    for size, repeats in [(1000, 200), (100_000, 3), (10_000_000, 1)]:
        text = reply(size)
        chunks = [text[start : start + 4] for start in range(0, size, 4)]
        calls = [partial(guard.check, text), partial(drain, guard, chunks)]
        calls += [partial(find_all, compiled, text) for compiled in peers.values()]
        costs = [median_seconds(call, repeats) * 1e9 / size for call in calls]
        cells = "".join(f"{cost:8.0f}" for cost in costs)
        print(f"{size:>10,}{cells}   {min(costs[2:]) / costs[0]:.1f}x the faster peer")
    print("patterns that make other engines quadratic or worse, microseconds for each KB at 10 KB and 1 MB")
    for pattern in ["(a+)+b", "a.*b|a", "a(?=.*b)"]:
        guard = Guard([Rule(name="hard", regex=pattern, action="flag")])
        costs = [median_seconds(partial(guard.check, "a" * size), 1) * 1e9 / size for size in (10**4, 10**6)]
        print(f"{pattern:>10}{costs[0]:8.0f}{costs[1]:8.0f}")


def drain(guard: Guard, chunks: list[str]) -> str:
    return "".join(guard.stream(chunks))


def find_all(patterns: list[Any], text: str) -> list[tuple[int, int]]:
    return [match.span() for pattern in patterns for match in pattern.finditer(text)]


def pii(rows: list[dict[str, Any]]) -> None:
    """A span counts only if both its ends are right."""
    guard = Guard([Rule(name="pii", pii=get_args(PiiKind), action="redact")])
    verdicts = guard.check_many([row["text"] for row in rows])
    found = {(each.detail, n, *each.span) for n, verdict in enumerate(verdicts) for each in verdict.findings}
    true = {
        (each["kind"], n, each["start"], each["end"]) for n, row in enumerate(rows) for each in row["spans"]
    }
    for kind in get_args(PiiKind):
        groups = (found & true, found - true, true - found)
        tally = Tally(*(sum(span[0] == kind for span in group) for group in groups))
        print(f"{kind:6} precision {tally.precision:.3f}, recall {tally.recall:.3f}  {tally}")


def judge(rows: list[dict[str, Any]], models: list[str]) -> None:
    examples = [Example(row["text"], row["violates"]) for row in rows]
    rules = [Rule(name="keywords", regex=REGEXES[0])]
    rules += [Rule(name=model, judge=PROMISE, model=model) for model in models]
    for rule in rules:
        evaluation = evaluate(Guard([rule]), examples)
        tally = evaluation.tally
        milliseconds = statistics.median(outcome.seconds for outcome in evaluation.outcomes) * 1e3
        print(
            f"{rule.name}: F1 {tally.f1:.3f}, precision {tally.precision:.3f}, recall {tally.recall:.3f}, "
            f"{milliseconds:.2f} ms a reply; {evaluation.suggest(rule.name) if rule.judge else ''}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["speed", "pii", "judge"])
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--model", nargs="+", default=[DEFAULT_JUDGE])
    arguments = parser.parse_args()
    if arguments.part == "speed":
        speed()
        return
    if arguments.data is None:
        parser.error("give the data file")
    with arguments.data.open(encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    if arguments.part == "pii":
        pii(rows)
    else:
        judge(rows, arguments.model)


if __name__ == "__main__":
    main()
