"""Put many distinct schemas through one process, and print its resident memory on the way.

    python -m benchmarks.memory maskbench.jsonl.xz --count 100000

The corpus is read again and again. Each time round, its keys, patterns and bounds are changed, so that no
schema recurs. Each schema writes one short output, with a mask at every step.
"""

import argparse
import json
import lzma
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, islice
from pathlib import Path

import handrail as hr
from benchmarks.vocabularies import llama3

STEPS = 40


def resident_megabytes() -> float:
    return int(re.findall(r"VmRSS:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def distinct_rows(corpus: Path) -> Iterator[str]:
    for lap in count():
        with lzma.open(corpus, "rt", encoding="utf-8") as file:
            for line in file:
                line = line.replace('"properties": {"', f'"properties": {{"lap{lap}": {{}}, "')
                line = line.replace('"pattern": "', f'"pattern": "^lap{lap}$|')
                yield re.sub(r'("max(?:imum|Length)": [1-9]\d*)\b(?![.e])', rf"\g<1>{lap}", line)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--count", type=int, default=100_000)
    arguments = parser.parse_args()
    tokenizer = llama3()
    vocab = hr.Vocabulary.from_tokenizer(tokenizer.native)
    bitmask = hr.allocate_mask(1, vocab.size)
    for done, row in enumerate(map(json.loads, islice(distinct_rows(arguments.corpus), arguments.count))):
        if done % (arguments.count // 10) == 0:
            print(f"{done:>9,} schemas: {resident_megabytes():.0f} MB", flush=True)
        with suppress(hr.HandrailError):
            matcher = hr.json_schema(row["schema"]).matcher(vocab)
            matcher.fill_mask(bitmask, 0)
            text = json.dumps(row["tests"][0]["data"])[: 8 * STEPS] if row["tests"] else ""
            for token in tokenizer.encode(text)[:STEPS]:
                if not matcher.advance(token):
                    break
                matcher.fill_mask(bitmask, 0)
    print(f"{arguments.count:>9,} schemas: {resident_megabytes():.0f} MB")


if __name__ == "__main__":
    main()
