"""Fuzz one reader with atheris. Anything but a `HandrailError`, and any hang, is a finding.

HANDRAIL_PURE=1 pip install . atheris      # coverage needs the uncompiled source
python fuzz/readers.py regex -max_total_time=600 -timeout=60
"""

import json
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["handrail"]):
    import handrail as hr

ROOT = Path(__file__).parent.parent
SCRATCH = Path(tempfile.mkdtemp(prefix="handrail-fuzz-"))
VOCAB = hr.Vocabulary([bytes([byte]) for byte in range(256)] + [b"", b'":', b'{"', b"ab"], eos_ids=[256])
BITMASK = hr.allocate_mask(1, VOCAB.size)
FAULTS = [
    json.loads(line) for line in (ROOT / "tests/constraints/known_faults.jsonl").read_text().splitlines()
]


def known(kind):
    specs = [case["spec"] for case in FAULTS if case["kind"] == kind]
    return [spec if isinstance(spec, str) else json.dumps(spec) for spec in specs]


def generated_schemas():
    import random

    sys.path.insert(0, str(ROOT))
    from tests.constraints.schema.test_keywords import REFERENCES
    from tests.constraints.schema.test_properties import random_schema

    schemas = [random_schema(random.Random(seed), 2) for seed in range(60)]
    return [json.dumps(schema) for schema in schemas + [case[0] for case in REFERENCES]]


def run(constraint):
    matcher = constraint.matcher(VOCAB)
    for byte in b'{"a":[1':
        matcher.fill_mask(BITMASK, 0)
        if not matcher.advance(byte):
            matcher.advance(next(token for token in range(257) if BITMASK[0, token >> 5] >> (token & 31) & 1))


def read_policy(text):
    (SCRATCH / "policy.toml").write_text(text, encoding="utf-8")
    if "judge" not in text and "function" not in text:  # these would load a model or a module
        hr.Guard.from_file(SCRATCH / "policy.toml").check("We will refund 4111 1111 1111 1111.")


TAG = {
    "type": "tag",
    "begin": "<f>",
    "content": {"type": "json_schema", "json_schema": {"type": "object"}},
    "end": "</f>",
}
FORMATS = [
    {
        "type": "triggered_tags",
        "triggers": ["<f"],
        "tags": [TAG],
        "at_least_one": True,
        "stop_after_first": False,
    },
    {
        "type": "sequence",
        "elements": [{"type": "const_string", "value": "a"}, {"type": "regex", "pattern": "b+"}],
    },
    {
        "type": "or",
        "elements": [{"type": "any_text"}, {"type": "tags_with_separator", "tags": [TAG], "separator": ","}],
    },
    {"type": "repeat", "min": 1, "max": 2, "content": {"type": "grammar", "grammar": 'root ::= "a"'}},
]
READERS = {
    "regex": (
        lambda text: run(hr.regex(text)),
        lambda: [*known("regex"), r"(?i)^(?P<n>a|\d{2,3}?)\b(?!x)[^\w\x41-\u0043]+(?<=b)\N{DASH}$"],
    ),
    "gbnf": (lambda text: run(hr.grammar(text, syntax="gbnf")), lambda: known("gbnf")),
    "lark": (
        lambda text: run(hr.grammar(text)),
        lambda: [
            *known("lark"),
            'start: t{"a"i, A}~1..3 -> x\nt{a, b}: [a] b\nA.2: "0".."9"\n%import common (WS)\n%ignore WS',
        ],
    ),
    "schema": (lambda text: run(hr.json_schema(text)), lambda: known("json_schema") + generated_schemas()),
    "tags": (
        lambda text: run(hr.structural_tag(text)),
        lambda: (
            [json.dumps({"type": "structural_tag", "format": form}) for form in FORMATS]
            + [
                json.dumps(
                    {"structures": [{"begin": "<f>", "schema": {}, "end": "</f>"}], "triggers": ["<f"]}
                )
            ]
        ),
    ),
    "policy": (
        read_policy,
        lambda: [
            '[[rule]]\nname = "a"\nregex = \'\\brefund\\b\'\naction = "replace"\nmessage = "No."',
            '[[rule]]\nname = "b"\npii = ["card"]\naction = "redact"',
            '[[rule]]\nname = "c"\nphrases = ["we"]\naction = "flag"',
        ],
    ),
}


def main():
    read, seeds = READERS[sys.argv.pop(1)]
    corpus = SCRATCH / "corpus"
    corpus.mkdir()
    for number, seed in enumerate(seeds()):
        (corpus / str(number)).write_text(seed[:600], encoding="utf-8")

    def try_input(data):
        try:
            read(data.decode(errors="ignore"))
        except hr.HandrailError:
            return

    atheris.Setup([*sys.argv, "-max_len=600", str(corpus)], try_input)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
