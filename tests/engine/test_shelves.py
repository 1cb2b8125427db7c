import json
import random
from itertools import product

import pytest

import handrail as hr
from tests.oracles import VOCAB, allowed, brute_force, random_tokenisation, walk_within_budget

# Many words share each short prefix, so a prefix spans blocks and shelves.
NAMES = ["".join(letters) for size in range(8) for letters in product("abé", repeat=size)]


def optional(names):
    return hr.json_schema({"properties": dict.fromkeys(names, {"const": 0}), "additionalProperties": False})


@pytest.mark.parametrize("count", [59, 61, 130, 961, len(NAMES)])
def test_masks_stay_exact_as_keys_are_used_up(count):
    rng = random.Random(count)
    names = rng.sample(NAMES, count)
    # A run of neighbours empties whole blocks, and the shortest names end inside tokens.
    used = list(dict.fromkeys(sorted(names)[:125] + sorted(names, key=len)[:10]))
    rng.shuffle(used)
    text = json.dumps(dict.fromkeys(used, 0), ensure_ascii=False, separators=(",", ":"))
    constraint = optional(names)
    matcher = constraint.matcher(VOCAB)
    for token in random_tokenisation(text, rng):
        options = allowed(matcher)
        assert token in options
        assert rng.random() > 0.1 or options == brute_force(matcher)
        assert matcher.advance(token)
    assert matcher.is_complete
    for name in rng.sample(names, 10) + used[:3]:
        assert constraint.matches(f'{text[:-1]},"{name}":0}}') == (name not in used)


@pytest.mark.parametrize("seed", range(5))
def test_a_budget_holds_among_thousands_of_keys(seed):
    rng = random.Random(seed)
    schema = {"type": "object", "properties": dict.fromkeys(NAMES, {"const": 0}), "required": NAMES[5:7]}
    assert set(json.loads(walk_within_budget(hr.json_schema(schema), rng))) >= set(NAMES[5:7])
