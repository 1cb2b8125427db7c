"""`handrail guard`: apply a policy to files or standard input."""

import json
import logging
import sys
from bisect import bisect_right
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from handrail.cli.commands import argument, option
from handrail.cli.files import STANDARD_INPUT, read_text
from handrail.cli.terminal import note, write
from handrail.errors import CheckError, PolicyError
from handrail.guards import Finding, Guard, Verdict
from handrail.guards.verdict import Side

PolicyArgument = Annotated[Path, argument("A TOML policy file.")]
SideOption = Annotated[Side, option("Which of the policy's rules to apply.")]


def guard(
    policy: PolicyArgument,
    files: Annotated[tuple[Path, ...], argument("Each file is one text. By default, standard input.")] = (),
    on: SideOption = "output",
    as_json: Annotated[bool, option("Print each verdict as a line of JSON.", "--json")] = False,
) -> None:
    checker = load_guard(policy, on)
    paths = files or (STANDARD_INPUT,)
    texts = [read_text(path) for path in paths]
    verdicts = checker.check_many(texts, on=on)
    for path, text, verdict in zip(paths, texts, verdicts, strict=True):
        if as_json:
            write(json.dumps({"file": str(path), "passed": verdict.passed, **asdict(verdict)}) + "\n")
        else:
            _present(path, text, verdict, needs_newline=len(paths) > 1)
    for finding in (finding for verdict in verdicts for finding in verdict.findings if finding.error):
        raise CheckError(f"rule {finding.rule!r} failed closed: {finding.error}")
    if not all(verdict.passed for verdict in verdicts):
        sys.exit(1)


def load_guard(policy: Path, on: Side) -> Guard:
    # The commands report failed checks themselves.
    logging.getLogger("handrail.guards").addHandler(logging.NullHandler())
    checker = Guard.from_file(policy)
    if not any(rule.on == on for rule in checker.rules):
        raise PolicyError(f"{policy} has no rule for {on}, so everything would pass; see --on")
    return checker


def _present(path: Path, text: str, verdict: Verdict, needs_newline: bool) -> None:
    if verdict.action != "raise":
        is_unended = (needs_newline or verdict.rejected) and not verdict.text.endswith("\n")
        write(verdict.text + "\n" * is_unended)
    line_starts = [0]
    while verdict.findings and (start := text.find("\n", line_starts[-1]) + 1):
        line_starts.append(start)
    for finding in verdict.findings:
        line = bisect_right(line_starts, finding.span[0])
        column = finding.span[0] - line_starts[line - 1] + 1
        note(f"{path}:{line}:{column}: {_describe(finding, finding.rule in verdict.scores)}")


def _describe(finding: Finding, is_judged: bool) -> str:
    facts = [finding.action, finding.detail, finding.error, is_judged and f"score {finding.score:.2f}"]
    return f"{finding.rule} ({', '.join(fact for fact in facts if fact)})"
