"""For each reader, inputs to start from and words to splice in."""

import json
import random
from pathlib import Path

from tests.constraints.schema.test_keywords import REFERENCES
from tests.constraints.schema.test_properties import random_schema

_FAULTS = Path(__file__).parent.parent / "tests/constraints/known_faults.jsonl"


def known(kind):
    cases = map(json.loads, _FAULTS.read_text(encoding="utf-8").splitlines())
    return [case["spec"] for case in cases if case["kind"] == kind]


def words(text):
    """Split at white space. Within a word, · is a space and ¶ begins a line."""
    return [word.replace("·", " ").replace("¶", "\n") for word in text.split()]


REGEX_WORDS = words(r"""
    ( ) (?: (?= (?! (?<= (?<! (?P<n> (?i) (?s) (?m) (?x) (?a) (?i: (?-i: (?#c) [ [^ ] a-z | * + ? *? +? ??
    {2} {0,3} {2,} {,9} {300} {1000000000} . .* ^ $ \A \Z \b \B \d \w \s \W \p{L} \P{Lu} \x41
    \u00e9 \ud83d \U0001F600 \N{BULLET} \0 \1 \n é ß 日 😀 (a|b) (a*) (|a) (?=a) (?!b)
""")
GBNF_WORDS = words(r"""
    ::= ·root· ·x· y "a" "" "\n" "\x41" "\u00e9" "\U0001F600" [a-z] [^a] [] [^] . ( ) | * + ? {2} {0,3} {2,}
    {300} {1000000000} # <t> !<t> (x) (root) (x|y) "é" ¶ ¶x·::=· ¶y·::=·
""")
LARK_WORDS = words(r"""
    ·start· ·x· y ·A· B _C : "a" "" "b"i "\n" "\x41" "0".."9" /a+/ /.*?b/s /(?!a)./ /\bb/ /a{300}/ ( ) [ ] |
    * + ? ~2 ~0..3 ~1000000000 -> ! .2 t{x} t{a} {a} , // (x) [A] ¶ ¶x:· ¶y:· ¶A:· ¶B:· ¶t{a}:· ¶%ignore·"·"
    ¶%ignore·A ¶%import·common. ¶%extend· ¶%override· ¶%declare· NUMBER WS
""")

REGEXES = [
    *known("regex"),
    r"(?i)^(?P<n>a|\d{2,3}?)\b(?!x)[^\w\x41-\u0043]+(?<=-)\N{BULLET}?$",
    r"(?m)(^a*$\n?){2,4}",
    r"(?=.*a)(?!.*bb)[ab]{3,8}",
    r"(?x) a \# (b | c)+ # comment",
]
GBNF = [
    *known("gbnf"),
    'root ::= x ("," x){0,3}\nx ::= "(" root ")" | [a-c\\x30-\\x39]+ | y?\ny ::= . # any',
    'root ::= root root | "a" | x\nx ::= "" | [^a] x "b"',
]
LARK = [
    *known("lark"),
    'start: t{"a"i, A}~1..3 -> x\nt{a, b}: [a] b\nA.2: "0".."9"\n%import common (WS)\n%ignore WS',
    '?start: start "+" x | x\n!x: N | "(" start ")" | B\nB: /<.*?>/s A?\nA: "é"\n%import common.INT -> N',
    'start: x*\nx: "a" start "b"?\n%extend x: A\nA: /[^a]+/\n%override A: "c"+\n%ignore /#.*/',
]

_STRING_FORMATS = ["date-time", "duration", "email", "hostname", "ipv6", "regex", "uri", "uuid"]
_DRAFTS = ["http://json-schema.org/draft-04/schema#", "http://json-schema.org/draft-07/schema#"]
SCHEMAS = [
    *known("json_schema"),
    *(random_schema(random.Random(seed), 2) for seed in range(60)),
    *(case[0] for case in REFERENCES),
    *({"type": "string", "format": name} for name in _STRING_FORMATS),
    *({"$schema": draft, "items": [{}], "additionalItems": False} for draft in _DRAFTS),
    {"$schema": _DRAFTS[0], "id": "urn:a", "minimum": 1, "exclusiveMinimum": True},
    {"$schema": _DRAFTS[1], "dependencies": {"a": ["b"], "b": {"maxProperties": 2}}},
    {"$schema": "https://json-schema.org/draft/2019-09/schema", "$recursiveAnchor": True},
    {"$dynamicAnchor": "a", "items": {"$dynamicRef": "#a"}, "contains": {"$recursiveRef": "#"}},
    {"type": ["array", "null"], "uniqueItems": True, "minItems": 2, "items": {"enum": [1, [1], {"a": 1}]}},
]
SCHEMA_WORDS = [*REGEX_WORDS, "#", "#/$defs/a", "/properties/a", "/0", "~1", "%25", "urn:a", "../"]

_JSON = {"type": "json_schema", "json_schema": {"properties": {"a": {"type": "string"}}, "required": ["a"]}}
_TEXT = {"type": "any_text", "excludes": ["b"], "max_chars": 5, "max_tokens": 3}
_TAG = {"type": "tag", "begin": "<f>", "content": _JSON, "end": "</f>"}
_FORMATS = [
    {"type": "triggered_tags", "triggers": ["<f"], "tags": [_TAG], "at_least_one": True, "excludes": ["x"]},
    {"type": "tags_with_separator", "tags": [_TAG], "separator": ",", "stop_after_first": False},
    {"type": "tag", "begin": {"token": "<|s|>"}, "content": _TEXT, "end": ["a", "<|s|>"]},
    {"type": "tag", "begin": "a", "content": {"type": "any_text"}, "end": "ab"},
    {"type": "sequence", "elements": [{"type": "const_string", "value": "a"}, _TEXT, _JSON]},
    {"type": "or", "elements": [{"type": "regex", "pattern": "b+"}, {"type": "token", "token": "<|s|>"}]},
    {"type": "repeat", "min": 1, "max": 2, "content": {"type": "grammar", "grammar": 'root ::= "a" root?'}},
    {"type": "star", "content": {"type": "grammar", "grammar": 'start: "a"?', "syntax": "lark"}},
    {"type": "plus", "content": {"type": "optional", "content": _TAG}},
    {"type": "dispatch", "rules": [["a", _JSON], ["<|s|>", _TEXT]], "loop": False},
    _JSON | {"type": "qwen_xml_parameter", "any_order": True, "excludes": ["ab"]},
    _JSON | {"style": "json", "max_whitespace_cnt": 1},
]
TAGS = [
    *({"type": "structural_tag", "format": form} for form in _FORMATS),
    {"structures": [{"begin": "<f>", "schema": {}, "end": "</f>"}], "triggers": ["<f"]},
]

_RULES = [
    {"regex": r"\brefund\b", "action": "replace", "message": "No."},
    {"regex": r"[0-9].*?(?=\s1)", "action": "redact"},
    {"regex": "a+b", "action": "prevent"},
    {"pii": ["card", "email", "phone"], "regions": ["GB"], "action": "redact"},
    {"pii": ["iban", "ssn", "ip"], "action": "raise", "on": "input"},
    {"phrases": ["we", "straße"], "match": "prefix", "case_sensitive": False, "action": "flag"},
    {"phrases": "will ref", "match": "substring", "action": "prevent"},
    {"schema": {"type": "object", "required": ["a"]}, "action": "retry", "retries": 2, "reason": "JSON!"},
    {"schema": '{"maxLength": 3}'},
    {"schema": "schema.json"},
    {"judge": "Rude.", "model": "m", "threshold": 0.5, "timeout": 1},
]
POLICIES = [
    {"early_release": number % 2 == 0, "rule": [{"name": f"r{number}"} | rule]}
    for number, rule in enumerate(_RULES)
]
