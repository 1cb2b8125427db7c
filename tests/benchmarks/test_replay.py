import os
import time

from benchmarks.engines import Cursor, Engine
from benchmarks.replay import Case, Instance, run
from benchmarks.report import print_report
from benchmarks.vocabularies import Tokenizer
from handrail.engine.tokenizers import TokenTable


class OnlyOnes(Engine):
    """Allows token 1 alone, and misbehaves when the source says so."""

    modules = ("json",)

    def build_vocabulary(self, tokenizer):
        return tokenizer.table

    def compile(self, kind, source):
        source()
        return lambda: Cursor(lambda: self.bitmask.fill(0b10), lambda token_id: True, lambda: True)


def test_each_fault_is_counted_and_the_run_goes_on(capsys):
    good = [Instance(True, [1, 1]), Instance(False, [1, 0, 1])]
    cases = [
        Case("timed out", "regex", lambda: time.sleep(60), good),
        Case("crashed", "regex", lambda: os._exit(1), good),
        Case("refused", "regex", lambda: int("x"), good),
        Case("accepted invalid", "regex", list, [Instance(True, [0]), Instance(False, [1])]),
        Case("rejected valid", "regex", list, [*good, Instance(True, [1, 0])]),
        Case("passed", "regex", list, good),
    ]
    tokenizer = Tokenizer(None, TokenTable([b"0", b"1"], [], []), list)
    result = run(lambda: OnlyOnes(tokenizer), cases, timeout=1)

    assert [outcome.verdict for outcome in result.outcomes] == [case.name for case in cases]
    assert result.outcomes[4].failures[0][2:] == (2, 1)
    assert len(result.outcomes[5].steps_ns) == 4
    print_report(cases, {"toy": result})
    assert "on the 1 that all pass" in capsys.readouterr().out
