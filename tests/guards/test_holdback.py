import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from handrail.errors import GuardError
from handrail.guards import Guard, Rule

REDACTING = [
    Rule(name="pii", pii=["email", "phone", "card", "iban", "ssn", "ip"], action="redact", message="<pii>"),
    Rule(name="words", phrases=["money back", "back up", "Straße"], action="redact", message="<words>"),
    Rule(name="key", regex=r"\bk\d+\b|a.*b!|x(?!yz)", action="redact", message=""),
    Rule(name="note", phrases="up", action="flag"),
]
GUARDS = [Guard(REDACTING), Guard([*REDACTING, Rule(name="stop", phrases="k1")])]
PIECES = [
    *"abkxyz1 .-!@+\n",
    *["money ", "back", " up", "STRASSE", "jo@example.com", "4111 1111 1111 1111", "call ", "415 555 2671"],
    *["GB82 WEST 1234 5698 7654 32", "536-90-4399", "10.1.2.3", "2001:db8::1", "\r\n"],
]


def shown_after_each(guard, chunks):
    """What the stream has yielded by the time it asks for each next chunk, and at its end."""
    shown, history = [], []

    def source():
        for chunk in chunks:
            yield chunk
            history.append("".join(shown))

    for piece in guard.stream(source()):
        shown.append(piece)
    return [*history, "".join(shown)]


@settings(deadline=None, derandomize=True, max_examples=300)
@given(st.sampled_from(GUARDS), st.lists(st.sampled_from(PIECES), max_size=12).map("".join), st.data())
def test_any_chunking_joins_to_the_checked_text(guard, text, data):
    cuts = sorted(data.draw(st.lists(st.integers(0, len(text)))))
    chunks = [text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True)]
    assert "".join(guard.stream(chunks)) == "".join(guard.stream(text)) == guard.check(text).text


def test_only_what_could_become_a_match_is_held():
    guard = Guard([Rule(name="a", phrases="refund", action="redact", message="*")])
    assert shown_after_each(guard, ["No ref", "uge. A refund", "s, pref", "er refund", ".", " ref"]) == [
        "No ",
        "No refuge. A ",
        "No refuge. A refunds, pref",
        "No refuge. A refunds, prefer ",
        "No refuge. A refunds, prefer *.",
        "No refuge. A refunds, prefer *. ",
        "No refuge. A refunds, prefer *. ref",
    ]


@pytest.mark.parametrize("action", ["replace", "retry", "raise", "prevent"])
def test_nothing_is_released_while_a_rule_could_reject_the_reply(action):
    guard = Guard([Rule(name="a", phrases="refund", action=action)])
    assert shown_after_each(guard, ["All ", "is ", "well."]) == ["", "", "", "All is well."]


def test_raise_releases_nothing():
    stream = Guard([Rule(name="a", phrases="refund", action="raise")]).stream(["A ", "refund"])
    with pytest.raises(GuardError):
        next(stream)


def test_flag_rules_hold_nothing_and_report_at_the_end(judge):
    guard = Guard([Rule(name="a", judge="x", model=judge, action="flag")])
    verdicts = []
    assert list(guard.stream(["I ", "will"], on_verdict=verdicts.append)) == ["I ", "will"]
    assert [verdict.action for verdict in verdicts] == ["flag"]


def test_early_release_stops_at_a_match_and_then_gives_the_message():
    guard = Guard([Rule(name="a", phrases="refund", message="No.")], early_release=True)
    assert shown_after_each(guard, ["A ref", "und is", " due"]) == ["A ", "A ", "A ", "A \n\nNo."]


def test_a_match_waits_for_its_judge(judge):
    guard = Guard([Rule(name="a", phrases="refund", judge="x", model=judge, action="redact", message="*")])
    assert shown_after_each(guard, ["No refund. ", "We will refund"]) == [
        "No ",
        "No ",
        "No refund. We will *",
    ]


def test_a_redacting_function_holds_everything():
    guard = Guard([Rule(name="a", function=lambda text: [(0, 1)], action="redact", message="*")])
    assert shown_after_each(guard, ["ab", "c"]) == ["", "", "*bc"]


def test_a_source_that_fails_does_not_flush_what_is_held():
    def source():
        yield "Write to jo@exam"
        raise ConnectionError

    stream = Guard(REDACTING).stream(source())
    assert next(stream) == "Write to "
    with pytest.raises(ConnectionError):
        next(stream)


def test_the_async_twin_yields_the_same_pieces():
    chunks = ["Your money", " back, jo@ex", "ample.com", " ok"]

    async def source():
        for chunk in chunks:
            yield chunk

    async def collect():
        return [piece async for piece in GUARDS[0].astream(source())]

    pieces = asyncio.run(collect())
    assert pieces == list(GUARDS[0].stream(chunks))
    assert "".join(pieces) == "Your <words>, <pii> ok"
