import json

import pytest

from handrail.constraints import json_schema
from handrail.errors import GuardError
from handrail.generation.model import Model
from handrail.generation.table import END, TableBackend
from handrail.guards import Guard, Rule


class Scripted(TableBackend):
    """Says the next script, token by token, for each prompt. "a|b" prefers a but would say b."""

    def __init__(self, *scripts):
        tokens = {token for script in scripts for step in script for token in step.split("|")}
        super().__init__(sorted(tokens), self._next)
        self.scripts = scripts
        self.prompts = []

    def encode_chat(self, messages, tools):
        self.prompts.append(messages)
        return super().encode_chat(messages, tools)

    def _next(self, text):
        for step in self.scripts[len(self.prompts) - 1]:
            tokens = step.split("|")
            if not text:
                return dict(zip(tokens, [0.9, 0.1], strict=False))
            text = next((text[len(token) :] for token in tokens if text.startswith(token)), "")
        return {END: 1.0}


def guard(action, **keys):
    return Guard([Rule(name="words", action=action, message="No.", **(keys or {"phrases": "refund"}))])


def test_a_replaced_reply_leaves_no_trace():
    stream = Model(Scripted(["A", " refund", "!"])).stream("Help", guard=guard("replace"))
    assert list(stream) == ["No."]
    assert (stream.result.finish_reason, stream.result.steps) == ("content_filter", ())
    assert "refund" not in repr(stream.result)


def test_only_the_attempt_that_passes_is_shown():
    backend = Scripted(["A", " refund"], ["A", " voucher"])
    assert list(Model(backend).stream("Help", guard=guard("retry"))) == ["A voucher"]
    assert [message["role"] for message in backend.prompts[1]] == ["user", "assistant", "user"]


@pytest.mark.parametrize("check", [{"phrases": "REFUND"}, {"regex": r"ref\w+d"}])
def test_prevent_masks_the_model_and_lets_the_reply_flow(check):
    model = Model(Scripted(["A", " refund| voucher", "!"]))
    stream = model.stream("Help", guard=guard("prevent", **check))
    assert "".join(stream) == "A voucher!"
    assert stream.result.verdict.passed
    turn = guard("prevent", **check).begin([], bans_enforced=True)
    assert turn.feed("A re") == "A "


def test_raise_reaches_the_caller():
    with pytest.raises(GuardError):
        Model(Scripted(["refund"])).generate("Help", guard=guard("raise"))


def test_input_is_checked_before_the_model_runs():
    backend = Scripted(["Hi"])
    result = Model(backend).generate("A refund?", guard=guard("replace", phrases="refund", on="input"))
    assert (result.text, backend.passes, result.verdict.findings[0].on) == ("No.", 0, "input")


@pytest.mark.parametrize("schema", [{"type": "array"}, {"type": "object"}])
def test_json_under_a_constraint_is_held_and_redacted_decoded(schema):
    turn = guard("redact").begin([], json_schema(schema))
    assert turn.feed(r'["a\nre\u0066und"]') == ""
    assert json.loads(turn.finish()) == ["a\nNo."]


def test_nothing_is_retried_once_text_is_out():
    turn = Guard(guard("retry").rules, early_release=True).begin([])
    assert (turn.feed("A refund."), turn.finish(), turn.verdict.text) == ("A ", "\n\nNo.", "No.")
