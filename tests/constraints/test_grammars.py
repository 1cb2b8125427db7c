import gc
import re
from pathlib import Path

import lark
import pytest

import handrail as hr
from handrail.constraints.grammars.lark import COMMON_TERMINALS
from handrail.engine.cache import evict
from handrail.engine.earley import Chart
from tests.oracles import after, allowed

SAMPLES = [
    "7",
    "-12",
    "+1.",
    ".5e-3",
    "1e",
    "a_1",
    "Z",
    "f",
    " \t",
    "\r\n\n",
    "\r",
    "\n",
    "e+1",
    r'"a\""',
    '"a"b"',
]
SAMPLES += ["# a", "// a", "-- a", "/* * */", "/**/*/", r'"\\"']


@pytest.mark.parametrize("name", COMMON_TERMINALS)
def test_common_terminals_are_larks(name):
    source = f"start: {name}\n%import common.{name}"
    pattern = re.compile(lark.Lark(source).terminals[0].pattern.to_regexp())
    expected = [text for text in SAMPLES if (match := pattern.match(text)) and match.end() == len(text)]
    assert [text for text in SAMPLES if hr.grammar(source).matches(text)] == expected


@pytest.mark.parametrize(
    ("source", "valid", "invalid"),
    [
        ('?start.2: "a"i -> x // note\r\n\r\n  | ["b"] "0".."2"~2\r\n', ["A", "b01", "22"], ["b", "33"]),
        ('\ufeffstart: list{N, ","}\nlist{x, s}: x (s x)*\nN: /\\d/', ["1,2"], ["1,"]),
        (
            'start: "a"\n%extend start: "b"\nX: "x"\n%override X: "y"\n%extend start: X',
            ["a", "b", "y"],
            ["x"],
        ),
        ('start: Q+\nQ: "<" INNER ">"\nINNER: /.*?/', ["<a><b>"], ["<a>b>"]),
        ('start: "a" "b"\n%ignore /#[^\\n]*/\n%ignore "\\n"', ["a#x\nb#", "\nab"], ["a#b"]),
        ('start: "\\"\\\\\\d\\u00e9"', ['"\\\\dé'], []),
        ('start: ("(" start ")")~0..1000', ["()" * 1000], ["()" * 1001]),
    ],
)
def test_lark_notation(source, valid, invalid):
    assert [text for text in valid + invalid if hr.grammar(source).matches(text)] == valid


def test_gbnf_notation():
    source = "root ::= (\r\n  item ws # note\r\n){2,} .\r\n"
    source += 'item ::= [^a-y\\n] | "(" root ")"\r\nws ::= | " " ws\r\n'
    constraint = hr.grammar(source, syntax="gbnf")
    assert constraint.matches("z  (zz\n)!") and not constraint.matches("z!") and not constraint.matches("az!")


@pytest.mark.parametrize(
    ("source", "syntax", "message"),
    [
        ('start: "a"\nx: ("b"', "lark", "line 2, column 8: expected ')', found the end"),
        ("start: gone", "lark", "line 1, column 8: 'gone' is not defined"),
        ("start: /(a/", "lark", "line 1, column 8: unclosed '('"),
        ("start: A\nA: A", "lark", "line 2, column 1: the terminal A is recursive"),
        (r"start: /if\b/", "lark", "sees outside its terminal"),
        ("start: X\n%declare X", "lark", "line 2, column 1: %declare is not supported"),
        ('start: "a" start', "lark", "derives no text"),
        ('start: f{"a"}\nf{x}: f{(x x)}', "lark", "TEMPLATE_USES"),
        ('root = "a"', "gbnf", "line 1, column 6: expected '::=', found '='"),
        ('other ::= "a"', "gbnf", "expected a rule named 'root'"),
        ("root ::= <think>", "gbnf", "tokens are not supported"),
    ],
)
def test_errors_give_the_place(source, syntax, message):
    with pytest.raises(hr.ConstraintError, match=re.escape(message)):
        hr.grammar(source, syntax=syntax)


def test_an_unproductive_rule_is_never_entered():
    assert allowed(after(hr.grammar('start: "(" start ")" | "x" | "y" loop\nloop: "z" loop'), "(")) == list(
        b"(x"
    )


def test_the_sql_example():
    constraint = hr.grammar((Path(__file__).parents[2] / "examples" / "select.lark").read_text())
    assert constraint.matches(
        "SELECT town, COUNT(*) FROM shops WHERE id IN (SELECT shop FROM sales) GROUP BY town;"
    )
    assert not constraint.matches("DELETE FROM shops;")


def test_a_dropped_grammar_is_freed():
    def live_charts():
        evict()
        gc.collect()
        return sum(isinstance(each, Chart) for each in gc.get_objects())

    before = live_charts()
    allowed(after(hr.grammar('start: "(" start* ")" | /[a-z]+/\n%ignore " "'), "((a b"))
    assert live_charts() <= before
