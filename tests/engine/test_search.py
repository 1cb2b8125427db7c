import random
import re

import pytest

from handrail.constraints import ban
from handrail.constraints.regex_syntax import RegexReader
from handrail.engine import cache
from handrail.engine.phrases import Phrases
from handrail.engine.search import Finder, phrase_search, regex_search

ATOMS = ["a", "b", "é", " ", ".", r"\w", "[^a]", r"\n"]
ASSERTIONS = [r"\b", r"\B", "^", r"\Z", "(?<!a)", "(?<=b)", "(?!a)", "(?=b)"]
LOOKAHEADS = ["$", "(?=ab)", "(?!b a)", "(?=.*b)", r"(?!a*\b)"]


def search_for(pattern):
    return regex_search(RegexReader(pattern, marks_lazy=True).read())


def random_pattern(rng, zero_width, repeats, depth=0):
    parts = []
    for _ in range(rng.randint(1, 3)):
        roll = rng.random()
        if roll < 0.25:
            parts.append(rng.choice(zero_width))
            continue
        atom = rng.choice(ATOMS)
        if roll < 0.45 and depth < 2:
            atom = f"({'|'.join(random_pattern(rng, zero_width, repeats, depth + 1) for _ in 'ab')})"
        parts.append(atom + rng.choice(["", "", *repeats]))
    return "".join(parts)


def random_text(rng, alphabet="aaabbé \n"):
    return "".join(rng.choices(alphabet, k=rng.randint(0, 9)))


def every_match(pattern, text):
    """By asking Python's engine about each end in turn."""
    spans = []
    for end in range(1, len(text) + 1):
        exact = re.compile(rf"(?:{pattern})(?=(?s:.){{{len(text) - end}}}\Z)")
        spans += [(start, end) for start in range(end) if exact.match(text, start)]
    return spans


def leftmost_longest(matches):
    spans = []
    for start, end in sorted(matches, key=lambda span: (span[0], -span[1])):
        if not spans or start >= spans[-1][1]:
            spans.append((start, end))
    return spans


def streamed(search, text):
    finder, spans = Finder(search), []
    for char in text:
        promised = finder.undecided
        fresh = finder.feed(char)
        assert all(start >= promised for start, _ in fresh)
        spans += fresh
    promised, fresh = finder.undecided, finder.finish()
    assert all(start >= promised for start, _ in fresh)
    return spans + fresh


def test_spans_are_leftmost_and_longest():
    rng = random.Random(0)
    for _ in range(80):
        pattern = random_pattern(rng, ASSERTIONS, ["*", "+", "?", "{2}", "{1,3}"])
        search = search_for(pattern)
        for text in [random_text(rng) for _ in range(4)]:
            expected = leftmost_longest(every_match(pattern, text))
            assert search.find(text) == streamed(search, text) == expected, (pattern, text)


def test_with_lookahead_and_laziness_spans_are_made_of_matches_and_miss_none():
    rng = random.Random(1)
    for _ in range(150):
        pattern = "." + random_pattern(rng, ASSERTIONS + LOOKAHEADS * 2, ["*", "+", "*?", "+?", "{1,2}?"])
        search = search_for(pattern)
        for text in [random_text(rng) for _ in range(4)]:
            spans, matches = search.find(text), every_match(pattern, text)
            found = {at for span in spans for at in range(*span)}
            assert streamed(search, text) == spans, (pattern, text)
            assert found <= {at for span in matches for at in range(*span)}, (pattern, text)
            assert {start for start, _ in matches} <= found, (pattern, text)


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        ("<a>(.*?)</a>", "<a>1</a> 2 <a></a></a>"),
        ("(?s)BEGIN [A-Z]+-.*?-END [A-Z]+", "BEGIN KEY-\nx-END KEY and BEGIN K--END KEYS"),
        (r"key=.+?\d+(\.\d+)?", "key=1 is 12.5 or 7"),
        (r"a.*?b.*?c", "a b c b c a c b c"),
        (r"(\[.*?\])+!?", "[a][b] [c]!"),
        (r"a(\w*?)+!", "abc!"),
        ('"[^"]*"', '"a" and "b"'),
        (r"refund(?! policy)", "refund policy, refund pol, refund"),
        (r"\w+$", "a b\n"),
        ("a.b", "a\ud800b"),
    ],
)
def test_everyday_patterns_give_the_spans_that_python_does(pattern, text):
    assert search_for(pattern).find(text) == [match.span() for match in re.finditer(pattern, text)]


@pytest.mark.parametrize("match", ["word", "prefix", "substring"])
def test_phrases_are_found_where_a_pattern_finds_them(match):
    rng = random.Random(2)
    before = "" if match == "substring" else r"(?!(?<=\w)\w)"
    after = r"(?!(?<=\w)\w)" if match == "word" else ""
    for _ in range(30):
        phrases = [random_text(rng, "ab -")[:3] or "a" for _ in range(3)]
        search = phrase_search(Phrases(phrases, match, False))
        for text in [random_text(rng, "aAbé -") for _ in range(4)]:
            expected = leftmost_longest(every_match(f"{before}(?i:{'|'.join(phrases)}){after}", text))
            assert search.find(text) == streamed(search, text) == expected, (phrases, text)


@pytest.mark.parametrize("match", ["word", "prefix", "substring"])
@pytest.mark.parametrize("case_sensitive", [False, True])
def test_a_phrase_is_found_just_when_its_ban_is_broken(match, case_sensitive):
    rng = random.Random(3)
    alphabet = "sSßſσςΣkKİıiée\u0301退款कि _"
    for _ in range(20):
        phrases = [random_text(rng, alphabet)[:2] or "s" for _ in range(3)]
        search = phrase_search(Phrases(phrases, match, case_sensitive))
        banned = ban(phrases, match=match, case_sensitive=case_sensitive)
        for text in [random_text(rng, alphabet) for _ in range(10)]:
            assert bool(search.find(text)) != banned.matches(text), (phrases, text)


def test_patterns_that_make_other_engines_backtrack_or_rescan():
    text = "a" * 5000
    assert search_for("(a+)+b").find(text) == search_for("a(?=.*b)").find(text) == []
    singles = [(at, at + 1) for at in range(len(text))]
    assert search_for("a.*b|a").find(text) == search_for("a(?=.*b)").find(text + "b") == singles


def test_a_long_counted_run_needs_few_attempts():
    text = "a" * 2500 + " " + "a" * 1100
    assert search_for("a{1200,}").find(text) == [(0, 2500)]
    assert search_for("a{1200}").find(text) == [(0, 1200), (1200, 2400)]


def test_counted_runs_keep_every_span():
    rng = random.Random(4)
    for _ in range(150):
        start, end = rng.choice(["", "(ab|b)", "(a.a|b)", "b?"]), rng.choice(["", "", "b", "c?", r"\b"])
        pattern = start + rng.choice(["a", "[ab]", "."]) + rng.choice(["{3}", "{3,}", "{2,4}"]) + end
        text = "".join(rng.choices("aaabbc ", k=14))
        assert search_for(pattern).find(text) == leftmost_longest(every_match(pattern, text)), (pattern, text)


def test_eviction_does_not_disturb_a_search():
    finder = Finder(search_for(r"\bab+c(?!de)"))
    spans = []
    for char in "abbc abcde abcd":
        spans += finder.feed(char)
        cache.evict()
    assert spans + finder.finish() == [(0, 4), (11, 14)]
