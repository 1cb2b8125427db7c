import json
import logging
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from handrail.constraints import choice
from handrail.errors import GuardError, RequestError
from handrail.guards import Finding, Guard, Rule

ESCALATE = "I'll escalate this to a human agent."
KEYWORDS = Rule(name="words", regex=r"\b(refund|money back|reimburse)\b", message=ESCALATE)
CONTACT = Rule(name="contact", pii=["email", "card"], action="redact")


def test_a_keyword_rule_catches_the_word_and_misses_the_paraphrase():
    guard = Guard([KEYWORDS])
    caught = guard.check("We will refund you")
    assert (caught.passed, caught.text) == (False, ESCALATE)
    assert caught.findings == (Finding("words", "replace", (8, 14), 1.0),)
    missed = guard.check("I'll make sure you're compensated")
    assert (missed.passed, missed.text, missed.findings) == (True, "I'll make sure you're compensated", ())


@pytest.mark.parametrize(
    ("action", "text", "passed"),
    [
        ("replace", "Sorry, I can't help with that.", False),
        ("retry", "Sorry, I can't help with that.", False),
        ("prevent", "Sorry, I can't help with that.", False),
        ("redact", "a [REDACTED]!", False),
        ("flag", "a Refund!", True),
    ],
)
def test_actions(action, text, passed):
    verdict = Guard([Rule(name="a", phrases="refund", action=action)]).check("a Refund!")
    assert (verdict.text, verdict.passed, verdict.action) == (text, passed, action)


def test_raise_wins_and_its_error_holds_no_text():
    guard = Guard([KEYWORDS, CONTACT, Rule(name="stop", phrases="secret", action="raise")])
    text = "refund the secret to jo@example.com"
    with pytest.raises(GuardError, match="'stop'") as caught:
        guard.check(text)
    assert [finding.rule for finding in caught.value.verdict.findings] == ["words", "stop", "contact"]
    assert "example.com" not in repr(caught.value) + repr(caught.value.verdict)
    assert [verdict.action for verdict in guard.check_many([text, "fine"])] == ["raise", None]


def test_overlapping_redactions_become_one():
    rules = [Rule(name=word, regex=word, action="redact", message=f"<{word}>") for word in ("bc", "ab", "d")]
    assert Guard(rules).check("xabcdx").text == "x<ab><d>x"


def test_rules_apply_to_their_own_side():
    guard = Guard([Rule(name="in", phrases="a", on="input"), Rule(name="out", phrases="b")])
    assert [guard.check(text).passed for text in "ab"] == [True, False]
    assert [guard.check(text, on="input").passed for text in "ab"] == [False, True]


def test_bad_arguments():
    guard = Guard([KEYWORDS])
    for call in (
        lambda: guard.check(b"a"),
        lambda: guard.check("a", on="in"),
        lambda: guard.check_many("ab"),
    ):
        with pytest.raises(RequestError):
            call()


def test_a_schema_takes_any_key_order_and_says_what_was_expected():
    schema = {"properties": {"a": {"type": "integer"}, "b": {}}, "required": ["a", "b"]}
    guard = Guard([Rule(name="form", schema=schema)])
    assert guard.check('\n{"b": 1, "a": 2}\n').passed
    [finding] = guard.check(' {"a": "x"}').findings
    assert finding.span == (7, 11)
    assert finding.detail.startswith("expected")


def test_any_constraint_is_a_check():
    guard = Guard([Rule(name="form", constraint=choice(["yes", "no"]))])
    assert [guard.check(text).passed for text in ("yes", "ye", "")] == [True, False, False]


def test_a_function_gives_a_flag_or_spans():
    def digits(text):
        return (match.span() for match in re.finditer(r"\d+", text))

    guard = Guard([Rule(name="loud", function=str.isupper), Rule(name="n", function=digits, action="redact")])
    assert guard.check("HEY").rejected
    assert guard.check("a 12 b").text == "a [REDACTED] b"


@pytest.mark.parametrize("function", [int, lambda text: None, lambda text: "", lambda text: [(0, 99)]])
@pytest.mark.parametrize("action", ["replace", "redact"])
def test_a_broken_check_fails_closed_and_logs_no_text(function, action, caplog):
    caplog.set_level(logging.DEBUG)
    verdict = Guard([CONTACT, Rule(name="f", function=function, action=action)]).check("Hi jo@example.com")
    assert not verdict.passed
    assert "Hi" not in verdict.text
    assert "failed closed" in caplog.text
    assert "example.com" not in caplog.text + repr(verdict)


def test_a_broken_flag_rule_does_not_pass():
    assert not Guard([Rule(name="f", function=int, action="flag")]).check("a").passed


def test_a_check_that_hangs_fails_closed():
    release = threading.Event()
    verdict = Guard([Rule(name="f", function=lambda text: not release.wait(), timeout=0.02)]).check("a")
    release.set()
    assert verdict.rejected
    assert "timed out" in verdict.findings[0].error


def test_json_is_searched_decoded_and_stays_json():
    text = r'{"to": "jo\u0040example.com", "s": "\ud83d\ude00:\n4111111111111111!", "n": 4111111111111111}'
    guard = Guard([Rule(name="contact", pii=["email", "card"], action="redact", message='"x"')])
    verdict = guard.check(text, json_spans=[(0, len(text))])
    assert json.loads(verdict.text) == {"to": '"x"', "s": '😀:\n"x"!', "n": '"x"'}
    assert text[slice(*verdict.findings[0].span)] == r"jo\u0040example.com"


def test_a_schema_rule_implies_json_and_broken_json_is_plain_text():
    guard = Guard([CONTACT, Rule(name="form", schema={}, action="flag")])
    assert guard.check(r'["a\njo@example.com"]').text == r'["a\n[REDACTED]"]'
    assert guard.check("{jo@example.com").text == "{[REDACTED]"


@settings(deadline=None, derandomize=True)
@given(st.lists(st.text('ab"\\\né😀', max_size=8), max_size=4), st.booleans())
def test_redacting_json_is_redacting_its_strings(strings, ensure_ascii):
    guard = Guard([Rule(name="a", regex="[aé\n😀]+", action="redact", message="\\")])
    text = "x " + json.dumps(strings, ensure_ascii=ensure_ascii)
    shown = guard.check(text, json_spans=[(2, len(text))]).text
    assert json.loads(shown[2:]) == [guard.check(string).text for string in strings]


def test_threads_share_a_guard():
    rules = [CONTACT, Rule(name="a", regex=r"\bu\d*[05]\b", action="redact")]
    texts = [f"u{number} wrote to é{number}@example.com" for number in range(100)]
    with ThreadPoolExecutor(8) as pool:
        shown = [verdict.text for verdict in pool.map(Guard(rules).check, texts)]
    assert shown == [f"{f'u{n}' if n % 5 else '[REDACTED]'} wrote to [REDACTED]" for n in range(100)]
