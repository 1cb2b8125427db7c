"""What must hold of any input to each reader, short of a `HandrailError`."""

import contextlib
import json
import random
import tempfile
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import handrail as hr
from fuzz import seeds
from fuzz.mutation import toml_text
from tests.oracles import END, allowed, vocabulary

VOCAB = vocabulary(specials=["<|s|>"])
STEPS = 16
REPLY = 'We will refund 4111 1111 1111 1111, STRASSE é😀 aab.\n{"a": "b@example.com +44 20 7946 0958"}'


def walk(constraint, text):
    """Take random allowed tokens. Mask and `advance` must agree, and the output must match."""
    rng = random.Random(text)
    matcher = constraint.matcher(VOCAB, max_tokens=STEPS if rng.random() < 0.2 else None)
    data = b""
    for _ in range(STEPS):
        options = allowed(matcher, VOCAB)
        if not options:
            assert not constraint.is_exact, f"dead end after {data}"
            return
        for token in rng.sample(range(VOCAB.size), 4):
            assert matcher.fork().advance(token) == (token in options), f"token {token} after {data}"
        lively = [token for token in options if token > END or token in [*b'{}[]",:<>ab01-.']]
        token = rng.choice(lively if lively and rng.random() < 0.8 else options)
        assert matcher.advance(token), f"token {token} after {data}"
        if matcher.is_finished:
            break
        data += VOCAB.tokens[token]
    rest = matcher.completion()
    assert rest is not None or not constraint.is_exact, f"no completion after {data}"
    if rest is not None and len(rest) < 200:
        output = (data + rest).decode()
        assert constraint.matches(output), f"{output!r} does not match"
        constraint.parse(output)


def names_another_folder(text):
    """A policy may name a schema's file, and only the scratch folder is the fuzzer's to read."""
    with contextlib.suppress(ValueError, TypeError, AttributeError, RecursionError):
        paths = [rule.get("schema") for rule in tomllib.loads(text.removeprefix("\ufeff")).get("rule", [])]
        return any(isinstance(path, str) and "/" in path and not path.startswith("{") for path in paths)
    return False


def read_policy(text):
    if names_another_folder(text):
        return
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "schema.json").write_text('{"type": "object"}', encoding="utf-8")
        Path(folder, "policy.toml").write_text(text, encoding="utf-8")
        guard = hr.Guard.from_file(Path(folder, "policy.toml"))
    if any(rule.judge for rule in guard.rules):  # checking would load a model or call a server
        return
    verdict = guard.check(REPLY)
    for finding in verdict.findings + guard.check(REPLY, on="input").findings:
        assert finding.error is None or "LimitError" in finding.error, finding.error
    streamed = "".join(guard.stream(REPLY[at : at + 7] for at in range(0, len(REPLY), 7)))
    assert guard.early_release or streamed == verdict.text


class Reader(NamedTuple):
    """`codec` reads and writes the seeds, where they are trees and not text."""

    read: Callable[[str], None]
    seeds: list
    words: list[str]
    codec: tuple[Callable, Callable] | None = None


def walking(build, **options):
    return lambda text: walk(build(text, **options), text)


_JSON = (json.loads, json.dumps)
READERS = {
    "regex": Reader(walking(hr.regex), seeds.REGEXES, seeds.REGEX_WORDS),
    "gbnf": Reader(walking(hr.grammar, syntax="gbnf"), seeds.GBNF, seeds.GBNF_WORDS),
    "lark": Reader(walking(hr.grammar), seeds.LARK, seeds.LARK_WORDS),
    "schema": Reader(walking(hr.json_schema), seeds.SCHEMAS, seeds.SCHEMA_WORDS, _JSON),
    "tags": Reader(walking(hr.structural_tag), seeds.TAGS, ["<|s|>", "<f", "</f>", "qwen_xml", "ab"], _JSON),
    "policy": Reader(read_policy, seeds.POLICIES, seeds.REGEX_WORDS, (tomllib.loads, toml_text)),
}
