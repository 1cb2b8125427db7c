import json
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import handrail as hr

TOKENS = [b"<end>", *(bytes([byte]) for byte in range(256)), b'{"', b'":', b'",', b'"}', b"ab", b"12", b' "']


def ids_of(text):
    return [byte + 1 for byte in text.encode()]


def mask_after(constraint, vocabulary, token_ids):
    matcher, bitmask = constraint.matcher(vocabulary), hr.allocate_mask(1, vocabulary.size)
    assert all(map(matcher.advance, token_ids))
    matcher.fill_mask(bitmask, 0)
    return bitmask[0].tolist()


@pytest.fixture
def vocabulary():
    return hr.Vocabulary(TOKENS, eos_ids=[0])


def test_each_row_is_filled_from_its_own_matcher(vocabulary):
    first, second = hr.regex("ab"), hr.regex("[0-9]+")
    bitmask = hr.allocate_mask(3, vocabulary.size)
    hr.fill_masks([first.matcher(vocabulary), None, second.matcher(vocabulary)], bitmask)
    assert bitmask[::2].tolist() == [mask_after(first, vocabulary, []), mask_after(second, vocabulary, [])]
    assert (bitmask[1] == -1).all()


@pytest.mark.parametrize(("draft", "count"), [("", 0), ("ab1", 3), ("a1b", 1), ("1", 0)])
def test_a_chain_of_drafts_gets_a_mask_each_and_the_matcher_stays(vocabulary, draft, count):
    constraint = hr.regex("ab[0-9]+")
    matcher, bitmask = constraint.matcher(vocabulary), hr.allocate_mask(len(draft) + 2, vocabulary.size)
    assert hr.fill_draft_masks(matcher, ids_of(draft), bitmask, row=1) == count
    prefixes = [draft[: min(length, count)] for length in range(len(draft) + 1)]
    assert bitmask[1:].tolist() == [mask_after(constraint, vocabulary, ids_of(prefix)) for prefix in prefixes]
    assert (matcher.token_count, bitmask[0].any()) == (0, False)
    with pytest.raises(hr.HandrailError, match="rows"):
        hr.fill_draft_masks(matcher, ids_of(draft), bitmask, row=2)


def test_eight_threads_get_the_masks_of_one():
    schema = {
        "properties": {
            "id": {"pattern": "^[a-f]{2,9}[0-9]*$"},
            "tags": {"uniqueItems": True, "items": {"type": "string"}},
        },
        "additionalProperties": {"type": "integer", "maximum": 120},
    }

    def masks(constraint, vocabulary, seed):
        chance = random.Random(seed)
        value = {"id": "abc"[: chance.randint(2, 3)] + str(seed), "tags": ["x", f"y{seed}"], f"k{seed}": seed}
        matcher, token_ids = constraint.matcher(vocabulary), vocabulary.encode(json.dumps(value).encode())
        bitmask = hr.allocate_mask(len(token_ids) + 1, vocabulary.size)
        assert hr.fill_draft_masks(matcher, token_ids, bitmask) == len(token_ids)
        return bitmask

    # The threads go first, so that they race to fill cold caches.
    shared = hr.json_schema(schema), hr.Vocabulary(TOKENS, eos_ids=[0])
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            threaded = list(pool.map(lambda seed: masks(*shared, seed), range(24)))
    finally:
        sys.setswitchinterval(interval)
    alone = hr.json_schema(schema), hr.Vocabulary(TOKENS, eos_ids=[0])
    for seed, bitmask in enumerate(threaded):
        np.testing.assert_array_equal(bitmask, masks(*alone, seed))
