"""Table-driven models, and the truth about them by enumeration with Python's own `re`."""

import math
import random
import re
from collections import Counter

from handrail.generation.model import Model
from handrail.generation.table import END, TableBackend


def table_model(rows, tokens=()):
    """`rows` maps a text to its next token's probabilities. Any other text ends."""
    names = {name for row in rows.values() for name in row} - {END}
    return Model(TableBackend(sorted(names | {*tokens}), lambda text: rows.get(text, {END: 1})))


def scripted_model(*scripts, tokens=()):
    """Follows each (weight, tokens) script, and gives every other token a small chance."""
    names = sorted({*tokens, *(name for _, script in scripts for name in script)})

    def table(text):
        row = Counter(dict.fromkeys([*names, END], 1e-6))
        for weight, script in scripts:
            for index, name in enumerate([*script, END]):
                if "".join(script[:index]) == text:
                    row[name] += weight
        return row

    return Model(TableBackend(names, table))


def random_table(seed, tokens=("a", "b", "c", "ab", "bc"), longest=4):
    def table(text):
        rng = random.Random(f"{seed} {text}")
        weights = (
            {name: rng.random() ** 3 + 0.01 for name in [END, *tokens]} if len(text) < longest else {END: 1}
        )
        return {name: weight / sum(weights.values()) for name, weight in weights.items()}

    return tokens, table


def paths(table, temperature=1, tokens=(), probability=1.0):
    """Every token sequence that the table can write, with its probability."""
    row = {name: weight ** (1 / temperature) for name, weight in table("".join(tokens)).items()}
    for name, weight in row.items():
        onward = probability * weight / sum(row.values())
        if name == END:
            yield tokens, onward
        else:
            yield from paths(table, temperature, (*tokens, name), onward)


def conditional(table, pattern, temperature=1):
    """The probability of each text given that it matches, and of matching."""
    totals = Counter()
    for tokens, probability in paths(table, temperature):
        if re.fullmatch(pattern, "".join(tokens)):
            totals["".join(tokens)] += probability
    return {text: total / totals.total() for text, total in totals.items()}, totals.total()


def masked_paths(table, texts, tokens=(), probability=1.0):
    """What per-step masking gives for a finite set of valid texts."""
    text = "".join(tokens)
    row = {
        name: weight
        for name, weight in table(text).items()
        if (text in texts if name == END else any(valid.startswith(text + name) for valid in texts))
    }
    for name, weight in row.items():
        onward = probability * weight / sum(row.values())
        if name == END:
            yield tokens, onward
        else:
            yield from masked_paths(table, texts, (*tokens, name), onward)


def by_text(weighted_paths):
    totals = Counter()
    for tokens, probability in weighted_paths:
        totals["".join(tokens)] += probability
    return totals


def distance(first, second):
    return sum(abs(first.get(key, 0) - second.get(key, 0)) for key in {*first, *second}) / 2


def assert_drawn_from(results, expected):
    """Each text's count is within four standard deviations of its share."""
    counts = Counter(result.text for result in results)
    assert counts.keys() <= expected.keys()
    for text, share in expected.items():
        spread = math.sqrt(len(results) * share * (1 - share))
        assert abs(counts[text] - len(results) * share) <= 4 * spread + 1, (text, counts, expected)
