"""Long literals and long lists of words, which each front end reads as one trie."""

import json
import random
import re

import pytest

import handrail as hr
from tests.oracles import after, allowed, brute_force

PIECES = ["a", "b", "ab", "é", "日", ".", "-", " ", "]", "(", "\\"]


def random_words(rng, count):
    return sorted({"".join(rng.choices(PIECES, k=rng.randint(1, 5))) for _ in range(count)})


def quoted(words):
    return " | ".join(json.dumps(word, ensure_ascii=False) for word in words)


READERS = {
    "regex": lambda words: hr.regex(f"(?:{'|'.join(map(re.escape, words))})+"),
    "gbnf": lambda words: hr.grammar(f"root ::= ({quoted(words)})+", syntax="gbnf"),
    "lark": lambda words: hr.grammar(f"start: word start?\nword: {quoted(words)}"),
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("seed", range(3))
def test_a_list_means_what_it_does_in_python(reader, seed):
    rng = random.Random(seed)
    words = random_words(rng, 40)
    constraint, oracle = READERS[reader](words), re.compile(f"(?:{'|'.join(map(re.escape, words))})+")
    for text in random_words(rng, 200) + ["".join(rng.sample(words, 2)) for _ in range(20)]:
        assert constraint.matches(text) == bool(oracle.fullmatch(text)), text
    matcher = after(constraint, words[0] + words[-1][:1])
    assert allowed(matcher) == brute_force(matcher)


@pytest.mark.parametrize("reader", READERS)
def test_a_list_of_400_000_characters_is_no_limit(reader):
    words = [f"word{number:036}" for number in range(10_000)]
    constraint = READERS[reader](words)
    assert constraint.matches(words[777]) and not constraint.matches(words[777][:-1])


def test_a_long_literal_is_finished_without_a_state_for_each_character():
    text = "ab" * 200_000
    assert after(hr.regex(text + "c?"), "ab").completion() == text[2:].encode()


@pytest.mark.parametrize("ending", ["*", "{2}", "(?#note)?", r"\.+", "{", "|b", r"\b"])
def test_a_quantifier_takes_only_the_last_character_of_a_literal(ending):
    pattern = "ab" * 20 + ending
    for text in ["ab" * 19 + tail for tail in ("a", "ab", "abb", "abab", "ab..", "ab{")] + ["", "b"]:
        assert hr.regex(pattern).matches(text) == bool(re.fullmatch(pattern, text)), text


def test_a_search_tells_the_words_of_a_list_apart():
    rng = random.Random(0)
    words = sorted({"".join(rng.choices("abcé", k=4)) for _ in range(30)})
    ban = hr.ban(patterns="|".join(words), case_sensitive=True)
    for _ in range(20):
        text = "".join(rng.choices("abcé", k=30))
        assert ban.find(text) == [match.span() for match in re.finditer("|".join(words), text)]
