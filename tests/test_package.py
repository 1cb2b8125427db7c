"""What `import handrail` offers, and what it leaves unloaded."""

import subprocess
import sys

import pytest

import handrail as hr

FIRST_MASKS = """
import sys
import handrail as hr

vocab = hr.Vocabulary([bytes([byte]) for byte in range(256)] + [b""], eos_ids=[256])
loaded = set(sys.modules)
for constraint in (
    hr.json_schema('{"properties": {"a": {"$ref": "#"}, "b": {"format": "date"}, "c": {"minimum": 0.5}}}'),
    hr.regex(r"(?i)\\d+\\w"),
    hr.grammar('start: "a"+'),
    hr.grammar('root ::= "a"+', syntax="gbnf"),
    hr.choice(["yes", "no"]) & hr.ban(["no"]),
):
    constraint.matcher(vocab, max_tokens=20).fill_mask(hr.allocate_mask(1, vocab.size), 0)
print(*sys.modules.keys() - loaded)
"""


def words_printed_by(script):
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_importing_leaves_heavy_modules_unloaded():
    loaded = words_printed_by("import sys, handrail; print(*sys.modules)")
    ours = {"handrail.cli", "handrail.constraints.tools", "handrail.generation.model", "handrail.guards"}
    libraries = {"click", "pydantic", "referencing", "regex", "rich", "torch", "transformers"}
    assert not loaded & (ours | libraries)


def test_a_first_mask_imports_nothing():
    assert words_printed_by(FIRST_MASKS) == set()


def test_every_public_name_is_listed_before_it_loads():
    assert words_printed_by("import handrail; print(*dir(handrail))") >= set(hr.__all__)
    assert words_printed_by("from handrail import *; print(*dir())") >= set(hr.__all__)


def test_a_misspelt_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="Gaurd"):
        _ = hr.Gaurd
