"""Inputs past each limit, and the deepest and widest within them. The tests run these too."""

from collections.abc import Callable
from functools import cache, reduce
from typing import Any, NamedTuple

import handrail as hr
from handrail import limits

VOCAB = hr.Vocabulary([bytes([byte]) for byte in range(256)] + [b"", b"ab", b"[[", b"]]"], eos_ids=[256])


class Case(NamedTuple):
    """`limit` is empty for a case that is within them all."""

    limit: str
    about: str
    run: Callable[[], object]


def nested(depth: int, wrap: Callable[[Any], Any], core: Any) -> Any:
    return reduce(lambda inner, _: wrap(inner), range(depth), core)


@cache  # kept for good: with or without Handrail, Python 3.13 cannot free data this deep on a small stack
def deep_schema(depth: int, wrap: Callable[[Any], Any]) -> Any:
    return nested(depth, wrap, {"minimum": 1})


def write(constraint: hr.Constraint, text: str = "") -> None:
    """Mask and advance through the text, then look for its end, with a budget and without."""
    bitmask = hr.allocate_mask(1, VOCAB.size)
    for matcher in (constraint.matcher(VOCAB), constraint.matcher(VOCAB, max_tokens=10**6)):
        for byte in text.encode():
            matcher.fill_mask(bitmask, 0)
            assert matcher.advance(byte)
        matcher.fill_mask(bitmask, 0)
        assert matcher.completion() is not None


def objects(keyword: str, count: int, member: Callable[[int], Any], **others: Any) -> hr.Constraint:
    return hr.json_schema({"type": "object", keyword: [member(index) for index in range(count)], **others})


def tagged(index: int) -> dict[str, Any]:
    return {"properties": {"kind": {"const": f"k{index}"}}, "required": ["kind"]}


def arrays(inner: Any) -> dict[str, Any]:
    return {"type": "array", "items": inner, "minItems": 1}


def tag(content: Any) -> dict[str, Any]:
    return {"type": "tag", "begin": "a", "content": content, "end": "b"}


def one_more_key(inner: Any, index: int) -> dict[str, Any]:
    return {"type": "object", "oneOf": [inner, {"required": [f"k{index}"]}]}


def negated(inner: Any) -> dict[str, Any]:
    return {"not": inner}


FREE = hr.text()
LIST = hr.json_schema({"type": "array"})
UNIQUE = hr.json_schema({"uniqueItems": True})
AMBIGUOUS = {"anyOf": [{"items": {"$ref": "#"}}, {"items": {"$ref": "#"}, "maxItems": 5}]}
PAIRS = 'start: start start | "a"'
MILLION_ROOTS = 'start: start~1000000 start | "a"'
UNIT_RULES = 'start: r0\nr5000: "(" start ")" | "a"\n' + "".join(f"r{n}: r{n + 1}\n" for n in range(5_000))
DEEPEST_REGEX = "(a|b" * limits.PATTERN_NESTING + ")*" * limits.PATTERN_NESTING
DEEPEST_SCHEMA = nested(48, negated, {"type": "string", "pattern": DEEPEST_REGEX})

PAST = [
    Case("SOURCE_CHARACTERS", "a long regex", lambda: hr.regex("a" * (limits.SOURCE_CHARACTERS + 1))),
    Case("PATTERN_NESTING", "100,000 groups", lambda: hr.regex("(" * 100_000)),
    Case("REPEAT_COUNT", "a long repeat", lambda: hr.repeat("a", limits.REPEAT_COUNT + 1)),
    Case(
        "SCHEMA_VALUES",
        "one dict reached by 2^40 paths",
        lambda: hr.json_schema(nested(40, lambda inner: {"allOf": [inner, inner]}, {})),
    ),
    Case("SCHEMA_NESTING", "20,000 arrays", lambda: hr.json_schema(deep_schema(20_000, arrays))),
    Case("TEXT_NESTING", "100,000 brackets", lambda: hr.json_schema("[" * 100_000)),
    Case("NUMBER_DIGITS", "1e1000000000", lambda: hr.json_schema('{"minimum": 1e1000000000}')),
    Case(
        "EVALUATING_BRANCHES",
        "3,000 branches",
        lambda: objects("anyOf", 3_000, tagged, unevaluatedProperties=False),
    ),
    Case("LOGIC_NESTING", "5,000 of `not`", lambda: hr.json_schema(deep_schema(5_000, negated))),
    Case("OUTPUT_NESTING", "5,000 open brackets", lambda: write(LIST, "[" * 5_000)),
    Case("CHECKED_NESTING", "a deep unique item", lambda: write(UNIQUE, "[" * 200 + "]" * 200)),
    Case("SEARCH_STATES", "clashing patterns", lambda: hr.regex("(a{211})+") & hr.regex("(a{223})+a")),
    Case("SEARCH_ATTEMPTS", "a long overlap", lambda: hr.ban(patterns="a{5000}b").find("a" * 5_000)),
    Case(
        "STEP_WORK",
        "free text, three times over",
        lambda: (FREE + FREE + FREE + "b" + FREE).parse("b" + "a" * 5_000),
    ),
    Case(
        "CALL_WORK", "finishing a billion items", lambda: hr.repeat(LIST, 10**9).matcher(VOCAB).completion()
    ),
    Case("CALL_WORK", "every way to pair 5,000 letters", lambda: hr.grammar(PAIRS).matches("a" * 5_000)),
    Case("CALL_WORK", "a regex of 3,000,000 dots", lambda: hr.regex("a." * 3_000_000)),
    Case("CALL_WORK", "finishing a root of a million roots", lambda: write(hr.grammar(MILLION_ROOTS), "aa")),
    Case("CALL_WORK", "finishing 100,000 keys", lambda: write(hr.json_schema({"minProperties": 10**5}), "{")),
    Case("CALL_WORK", "counts in counts", lambda: write(hr.regex("(a?" * 99 + "){2,999}" * 99), "a" * 99)),
    Case("CALL_WORK", "300 lookaheads", lambda: hr.regex("".join(f"(?=.*k{n})" for n in range(300)) + ".*")),
    Case("CALL_WORK", "an enum of 100,000 objects", lambda: objects("enum", 100_000, lambda n: {"a": n})),
    Case(
        "CALL_WORK",
        "3,000 overlapping of `oneOf`",
        lambda: objects("oneOf", 3_000, lambda n: {"required": [f"k{n}"]}),
    ),
    Case("CALL_WORK", "30 of `oneOf`, nested", lambda: hr.json_schema(reduce(one_more_key, range(30), {}))),
    Case("TEMPLATE_USES", "an endless template", lambda: hr.grammar('start: t{"a"}\nt{x}: t{u{x}}\nu{x}: x')),
    Case("MARKER_CHARACTERS", "a long marker", lambda: hr.text(until="a" * 100_000)),
    Case("COMPOSED_PARTS", "20,000 of `+`", lambda: nested(20_000, lambda before: before + "a", LIST)),
]
DEEP = [
    Case("", "the deepest regex", lambda: write(hr.regex(DEEPEST_REGEX), "b" * 100)),
    Case("", "the deepest lookahead", lambda: write(hr.regex("(?=." * 99 + ")" * 99 + ".*"), "ab")),
    Case(
        "",
        "the deepest rule",
        lambda: write(hr.grammar("start: " + '("a" ' * 99 + "start?" + ' "b")*' * 99), "a" * 99),
    ),
    Case("", "the deepest schema", lambda: hr.json_schema(deep_schema(limits.SCHEMA_NESTING - 3, arrays))),
    Case("", "the deepest logic", lambda: write(hr.json_schema(DEEPEST_SCHEMA), '"bbb')),
    Case("", "the deepest JSON text", lambda: LIST.parse("[" * 900 + "]" * 900)),
    Case("", "the deepest output", lambda: write(hr.json_schema(AMBIGUOUS), "[" * 4_000)),
    Case("", "the deepest unique item", lambda: write(UNIQUE, "[" * 100 + "]" * 100)),
    Case(
        "",
        "the deepest composition",
        lambda: write(nested(49, lambda inner: hr.repeat(inner + LIST), LIST), "[]"),
    ),
    Case(
        "",
        "the deepest tag",
        lambda: write(
            hr.structural_tag(
                {"format": nested(48, tag, {"type": "json_schema", "json_schema": DEEPEST_SCHEMA})}
            ),
            "a" * 48 + '"bbb',
        ),
    ),
]
WIDE = [
    Case("", "9,999 of `+`", lambda: write(nested(9_999, lambda before: before + "a", LIST), "[]a")),
    Case("", "3,000 tagged of `oneOf`", lambda: write(objects("oneOf", 3_000, tagged), '{"kind":"k7"}')),
    Case(
        "", "an enum of 20,000 objects", lambda: write(objects("enum", 20_000, lambda n: {"a": n}), '{"a":7}')
    ),
    Case("", "a literal of 9 MB", lambda: hr.regex("abc" * 3_000_000).check("abc" * 1_000)),
    Case("", "5,000 rules of one symbol", lambda: write(hr.grammar(UNIT_RULES), "((a")),
    Case("", "multiples of 99,991", lambda: write(hr.json_schema({"multipleOf": 99_991}), "1234388895")),
]


def outcome_of(case: Case) -> str:
    """What went wrong, or "ok" if nothing did."""
    try:
        case.run()
    except Exception as error:
        is_named = case.limit and isinstance(error, hr.LimitError) and f"({case.limit})" in str(error)
        return "ok" if is_named else f"{type(error).__name__}: {str(error)[-80:]}"
    return "no error" if case.limit else "ok"
