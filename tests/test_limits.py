"""The cases of `benchmarks.limit_cases`, without their timings."""

import pickle
import re
import subprocess
import sys
from pathlib import Path

import pytest

import handrail as hr
from benchmarks.limit_cases import DEEP, PAST, VOCAB, outcome_of
from handrail import limits

ROOT = Path(__file__).parent.parent
NAMES = {name for name in vars(limits) if name.isupper()}
IS_COMPILED = not limits.__file__.endswith(".py")
# Reaching one of these is up to a second of work, which the uncompiled engine takes far longer over.
WORK = {"CALL_WORK", "OUTPUT_NESTING", "SEARCH_ATTEMPTS", "SEARCH_STATES", "STEP_WORK"}
FIRST_CASES = {case.limit: case for case in reversed(PAST)}


def test_each_limit_has_a_case_and_its_value_in_the_docs():
    page = (ROOT / "docs/limits.md").read_text(encoding="utf-8")
    listed = dict(re.findall(r"(?m)^\| `(\w+)` \| ([\d,]+) \|", page))
    assert listed == {name: f"{getattr(limits, name):,}" for name in NAMES}
    assert set(FIRST_CASES) == NAMES - {"CACHE_BYTES"}


@pytest.mark.parametrize("name", sorted(FIRST_CASES))
def test_past_a_limit_the_error_names_it(name):
    if name in WORK and not IS_COMPILED:
        pytest.skip("too slow uncompiled")
    assert outcome_of(FIRST_CASES[name]) == "ok"
    assert hr.regex("a+").matches("aa")


ON_A_SMALL_STACK = """
import threading
from benchmarks.limit_cases import DEEP, outcome_of

threading.stack_size(256 << 10)
threading.Thread(target=lambda: print(*map(outcome_of, DEEP))).start()
"""


@pytest.mark.skipif(not IS_COMPILED, reason="only compiled recursion can overrun the stack")
def test_the_deepest_inputs_fit_a_small_stack():
    done = subprocess.run([sys.executable, "-c", ON_A_SMALL_STACK], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()) == (0, ["ok"] * len(DEEP)), done.stderr


LONG_CHAINS = """
import gc
import threading
import handrail as hr
from benchmarks.limit_cases import LIST, VOCAB, arrays, nested

# Kept here, since Python 3.13 cannot free the caller's own deep data on a small stack.
LINKS = {str(n): arrays({"$ref": f"#/$defs/{n + 1}"}) for n in range(9_000)} | {"9000": {}}
SCHEMAS = [
    nested(9_000, arrays, {}),
    {"examples": nested(9_000, lambda inner: [inner], 1)},
    {"$ref": "#/$defs/0", "$defs": LINKS},
]

def run():
    for schema in SCHEMAS:
        matcher = hr.json_schema(schema).matcher(VOCAB)
        gc.collect()
        assert matcher.advance(ord("["))
    nested(9_000, lambda before: before + "a", LIST)
    nested(9_000, lambda after: "a" | after, LIST)
    hr.repeat(hr.regex("a|ab|b")).parse("a" * 9_000 + "ab")
    del matcher
    gc.collect()
    print("freed")

threading.stack_size(256 << 10)
threading.Thread(target=run).start()
"""


@pytest.mark.skipif(not IS_COMPILED, reason="only the compiled build frees its objects in short runs")
def test_long_chains_are_freed_on_a_small_stack():
    done = subprocess.run([sys.executable, "-c", LONG_CHAINS], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "freed\n"), done.stderr


def test_a_long_chain_pickles_flat():
    chain = hr.regex("a")
    for _ in range(2_000):
        chain += "b"
    assert pickle.loads(pickle.dumps(chain)).matches("a" + "b" * 2_000)


def test_a_repeat_with_a_huge_minimum_is_not_written_out():
    constraint = hr.repeat(hr.optional(hr.json_schema({"type": "null"})), 10**9)
    assert constraint.json_spans("nullnull") == [(0, 4), (4, 8)]
    with pytest.raises(hr.LimitError, match="COMPOSED_PARTS"):
        constraint.parse("null")


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "object", "minProperties": 10**9, "propertyNames": {"pattern": "^a*$"}},
        {
            "type": "array",
            "minItems": 10**9,
            "uniqueItems": True,
            "items": {"type": "string", "pattern": "^a*$"},
        },
    ],
)
def test_an_endless_language_is_not_counted_out(schema):
    assert not hr.json_schema(schema).matches("{}")


@pytest.mark.skipif(not IS_COMPILED, reason="too slow uncompiled")
def test_a_completion_is_one_call_however_many_keys_it_writes():
    constraint = hr.json_schema({"type": "object", "minProperties": 10**9})
    with pytest.raises(hr.LimitError, match="CALL_WORK"):
        constraint.matcher(VOCAB).completion()


def test_a_common_multiple_is_held_to_the_digits_of_a_number():
    with pytest.raises(hr.LimitError, match="NUMBER_DIGITS"):
        hr.json_schema({"allOf": [{"multipleOf": 10**399 + n} for n in range(20)]})


def test_a_deep_mistake_is_not_quoted(tmp_path):
    deep = []
    for _ in range(3_000):
        deep = [deep]
    with pytest.raises(hr.ConstraintError, match="#/type: must be a string"):
        hr.json_schema({"type": deep})
    (tmp_path / "policy.toml").write_text("[[rule]]\nname" + ".a" * 1_500 + " = 1")
    with pytest.raises(hr.PolicyError, match="rule 1, key 'name': must be a string"):
        hr.Guard.from_file(tmp_path / "policy.toml")
