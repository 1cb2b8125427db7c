import asyncio

import pytest

from handrail.errors import GuardError, RequestError
from handrail.guards import Guard, Rule

RETRY = Rule(name="words", phrases="refund", action="retry", message="Escalating.")
HIDE = Rule(name="hide", pii="email", on="input", action="redact")


def scripted(*replies):
    prompts = []

    def ask(prompt, style="plain"):
        prompts.append(prompt)
        return replies[len(prompts) - 1]

    return ask, prompts


def test_retry_asks_again_with_the_reason():
    ask, prompts = scripted("A Refund!", "A voucher.")
    assert Guard([RETRY]).wrap(ask)("Help", style="curt") == "A voucher."
    assert prompts[1].startswith("Help")
    assert "It contains 'Refund'" in prompts[1]


def test_retries_are_bounded_and_fall_back_to_the_message():
    ask, prompts = scripted(*["refund"] * 9)
    messages, verdicts = [{"role": "user", "content": "Help"}], []
    assert Guard([RETRY]).wrap(ask, on_verdict=verdicts.append)(messages) == "Escalating."
    assert [len(prompt) for prompt in prompts] == [1, 3, 5]
    assert len(messages) == len(verdicts) == 1


def test_a_broken_check_is_not_retried():
    ask, prompts = scripted("a", "b")
    assert Guard([Rule(name="f", function=int, action="retry", message="No.")]).wrap(ask)("Help") == "No."
    assert len(prompts) == 1


def test_input_is_redacted_in_a_copy():
    ask, prompts = scripted("ok")
    parts = [{"type": "text", "text": "I am a@b.io"}, {"type": "image_url", "image_url": {}}]
    messages = [
        {"role": "system", "content": "We are c@d.io"},
        {"role": "user", "content": parts},
        {"role": "tool", "content": "e@f.io"},
    ]
    Guard([HIDE]).wrap(ask)(prompt=messages)
    system, user, tool = (message["content"] for message in prompts[0])
    assert (system, user[0]["text"], tool) == ("We are c@d.io", "I am [REDACTED]", "[REDACTED]")
    assert parts[0]["text"] == "I am a@b.io"


def test_rejected_input_never_reaches_the_model():
    ask, prompts = scripted()
    assert Guard([Rule(name="a", phrases="hack", on="input", message="No.")]).wrap(ask)("hack it") == "No."
    with pytest.raises(GuardError):
        Guard([Rule(name="a", phrases="hack", on="input", action="raise")]).wrap(ask)("hack it")
    assert prompts == []


def test_an_unclear_prompt_or_a_reply_that_is_not_text_is_refused():
    with pytest.raises(RequestError, match="which argument"):
        Guard([HIDE]).wrap(lambda model, question: "ok")("m", "a@b.io")
    with pytest.raises(RequestError, match="not NoneType"):
        Guard([HIDE]).wrap(lambda prompt: None)("a")


def test_async_methods_and_functions_without_a_prompt():
    class Client:
        @Guard([HIDE, RETRY]).wrap
        async def ask(self, prompt):
            return prompt.splitlines()[0] if "cannot be used" in prompt else "refund"

    assert asyncio.run(Client().ask("I am a@b.io")) == "I am [REDACTED]"
    replies = iter(["refund", "fine"])
    assert Guard([RETRY]).wrap(lambda: next(replies))() == "fine"
