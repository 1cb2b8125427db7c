"""Bans against `re`, over random tokenisations, cases and JSON escapes."""

import json
import os
import random
import re

import pytest

import handrail as hr
from tests.oracles import (
    END,
    accepts,
    after,
    allowed,
    brute_force,
    random_tokenisation,
    vocabulary,
    walk,
    walk_within_budget,
)

ROUNDS = int(os.environ.get("HANDRAIL_EXAMPLES", "40"))
PHRASES = ["ab", "a", "abab", "a b", "ba", "éa", "ab.", "b,a", "10"]
PIECES = ["a", "b", "A", "B", " ", "é", "É", ".", ",", "\n", "1", "0", "x", "ab", " ab "]
VOCAB = vocabulary(["</t>", "b</t", ">ab", "ab<"], specials=["</t>"])
GRAMMAR = 'start: item+\nitem: "a" | "b" | /[ .x]/ | "," start "1"'


def random_ban(rng):
    phrases, match, case_sensitive = (
        rng.sample(PHRASES, 2),
        rng.choice(["word", "prefix", "substring"]),
        rng.random() < 0.3,
    )
    before = "" if match == "substring" else r"(?<!\w)"
    options = [
        before + re.escape(phrase) + (r"(?!\w)" * (match == "word" and phrase[-1] != "."))
        for phrase in phrases
    ]
    patterns = [r"x\d"] * (rng.random() < 0.2)
    oracle = re.compile("|".join(options + patterns), 0 if case_sensitive else re.IGNORECASE)
    return hr.ban(phrases, patterns=patterns, match=match, case_sensitive=case_sensitive), oracle


def escaped(text, rng):
    spellings = [
        f"\\u{ord(char):04x}" if rng.random() < 0.3 else json.dumps(char, ensure_ascii=False)[1:-1]
        for char in text
    ]
    return '"' + "".join(spellings) + '"'


def check_ban(rng):
    ban, oracle = random_ban(rng)
    string = hr.json_schema({"type": "string"}) & ban
    for _ in range(6):
        text = "".join(rng.choices(PIECES, k=rng.randrange(6)))
        is_innocent = not oracle.search(text)
        assert accepts(ban, random_tokenisation(text, rng, VOCAB), VOCAB) == is_innocent, text
        assert accepts(string, random_tokenisation(escaped(text, rng), rng, VOCAB), VOCAB) == is_innocent, (
            text
        )
        assert (not ban.find(text)) == is_innocent, text
    subjects = [
        (hr.text(), str),
        (hr.regex("[a-z .]{2,9}|x"), str),
        (hr.choice(["ab", "a b", "abab", "x", "ba"]) + hr.optional(" ab"), str),
        (hr.grammar(GRAMMAR), str),
        (hr.regex("[abx]{1,2}") + hr.grammar(GRAMMAR) + hr.regex("b?"), str),
        (hr.text(until="</t>") + hr.regex("[ab ]*"), str),
        (hr.json_schema({"type": "string"}), json.loads),
        (hr.json_schema({"type": "string", "maxLength": 4}), json.loads),
        (hr.json_schema({"enum": ["ab", "a", "x", 10]}), lambda text: str(json.loads(text))),
    ]
    for subject, decode in rng.sample(subjects, 3):
        constraint = subject & ban
        for text in [walk(constraint, rng, VOCAB, steps=8), walk_within_budget(constraint, rng, VOCAB)]:
            assert text is None or (subject.matches(text) and not oracle.search(decode(text))), (
                subject,
                text,
            )


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_no_banned_text_gets_through_and_no_innocent_text_is_blocked(seed):
    check_ban(random.Random(seed))


def finishing_token(phrase, rng):
    """The end of a phrase, perhaps in capitals or escaped, and what may follow it."""
    rest = phrase[rng.randrange(len(phrase)) :] + "".join(rng.choices("aé’日 .\n1", k=rng.randint(0, 2)))
    rest = rng.choice([rest, rest.upper()])
    return rng.choice([rest, escaped(rest, rng)[1:-1], escaped(rest, rng)[1:]]).encode()


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_masks_when_tokens_run_past_the_end_of_a_phrase(seed):
    rng = random.Random(seed)
    phrases = rng.sample([*PHRASES, "a日", "日a", "aé", "b\n", "a/b"], 2)
    ban = hr.ban(phrases, match=rng.choice(["word", "word", "word", "prefix", "substring"]))
    # With few such tokens, the shortcuts that rule them out are taken too.
    extra = [finishing_token(rng.choice(phrases), rng) for _ in range(rng.choice([1, 3, 60]))]
    vocab = hr.Vocabulary([*VOCAB.tokens[: END + 1], *extra], eos_ids=[END])
    subjects = [hr.regex("(?s).{1,6}"), hr.text(until="</t>") + "x", hr.regex(r"[\w ]+") + "x."]
    others = [(subject & ban, "") for subject in subjects] + [(ban + "1", ""), (ban + "b", "")]
    others.append((hr.json_schema({}) & ban, '{"x":1,"'))
    for constraint, start in [(ban, ""), (hr.json_schema(str) & ban, '"'), rng.choice(others)]:
        for phrase in phrases:
            text = start + phrase[: rng.randint(1, len(phrase))].rstrip("\n")
            matcher = after(constraint, text, vocab)
            assert matcher is None or allowed(matcher, vocab) == brute_force(matcher, vocab), text
