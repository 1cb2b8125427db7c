"""Mutates JSON and TOML as trees, since changing their bytes seldom gets past the parser."""

import copy
import json
import random
from collections import defaultdict

import atheris

EDGES = [None, True, False, "", "\ud800", [], {}, [[]], [""], 0, -1, 1.0, 2, 7, 300, 100_003, 10**9, 2**63]
EDGES += [0.1, -0.0, 1e-9, 1e308, 5e-324, float("inf"), float("nan")]


def slots(tree):
    """Every (container, key) in the tree."""
    keys = list(tree) if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else []
    for key in keys:
        yield tree, key
        yield from slots(tree[key])


class TreeMutator:
    """Learns from the seeds which keys there are, and what each may hold."""

    def __init__(self, seeds, loads, dumps):
        self.loads, self.dumps = loads, dumps
        self.values = defaultdict(list)
        self.objects = []
        for container, key in slots(seeds):
            self.values[key].append(container[key])
            if isinstance(container[key], dict) and container[key]:
                self.objects.append(container[key])

    def __call__(self, data, max_size, seed):
        rng = random.Random(seed)
        try:
            root = [self.loads(data.decode())]
        except (ValueError, RecursionError):
            return atheris.Mutate(data, max_size)
        if rng.random() < 0.03:
            return atheris.Mutate(data, max_size)
        self.change(*rng.choice(list(slots(root))), rng)
        changed = self.dumps(root[0]).encode() if root else data
        return changed if len(changed) <= max_size else data

    def change(self, container, key, rng):
        value, roll = container[key], rng.random()
        if roll < 0.1:
            del container[key]
        elif roll < 0.2:
            container[key] = copy.deepcopy(rng.choice(EDGES))
        elif roll < 0.45 and self.values[key]:
            container[key] = copy.deepcopy(rng.choice(self.values[key]))
        elif isinstance(value, str):
            data = value.encode(errors="ignore")
            container[key] = atheris.Mutate(data, len(data) + 16).decode(errors="ignore")
        elif isinstance(value, list):
            value.append(copy.deepcopy(rng.choice(value if value and roll < 0.6 else self.like(key))))
        elif isinstance(value, dict):
            kin = [other for other in self.objects if other.keys() & value.keys()] or self.objects
            name, borrowed = rng.choice(list(rng.choice(kin).items()))
            value[name] = copy.deepcopy(value if roll > 0.95 else borrowed)
        else:
            container[key] = rng.choice([edge for edge in EDGES if isinstance(edge, int | float)])

    def like(self, key):
        """Items that the seeds have in a list under this key."""
        return [item for value in self.values[key] if isinstance(value, list) for item in value] or EDGES


def toml_text(document):
    if not isinstance(document, dict):
        return ""
    return "\n".join(f"{json.dumps(key)} = {_toml_value(value)}" for key, value in document.items())


def _toml_value(value):
    if isinstance(value, dict):
        return "{" + toml_text(value).replace("\n", ", ") + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml_value, value)) + "]"
    if value is None:
        return "1979-05-27"  # TOML has no null, but it has dates, which JSON lacks
    return json.dumps(value) if isinstance(value, str | bool) else str(value)
