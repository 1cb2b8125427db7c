"""A request's constraint as plain data, which can be sent to another process and used as a key."""

from dataclasses import dataclass
from typing import Any

from handrail.constraints.bans import Match, ban
from handrail.constraints.base import Constraint
from handrail.constraints.tools import ToolCalls, tool_calls
from handrail.hosts.serving import build_constraint


@dataclass(frozen=True)
class Built:
    whole: Constraint | None  # what the model writes under
    form: Constraint | None  # what its content meets, if it calls no tool
    calls: ToolCalls | None


@dataclass(frozen=True)
class Rules:
    """`form` holds the arguments of `build_constraint`, and `tools` those of `tool_calls`."""

    form: dict[str, Any] | None = None
    tools: dict[str, Any] | None = None
    bad_words: list[str] | None = None
    ban_match: Match = "word"

    def build(self) -> Built:
        form = build_constraint(**self.form) if self.form else None
        calls = tool_calls(**self.tools) if self.tools else None
        if calls and form and self._may_answer():
            calls |= form
        whole = calls or form
        if self.bad_words:
            banned = ban(self.bad_words, match=self.ban_match)
            whole = banned if whole is None else whole & banned
        return Built(whole, form, calls)

    def _may_answer(self) -> bool:
        choice = (self.tools or {})["tool_choice"]
        if isinstance(choice, dict) and choice.get("type") == "allowed_tools":
            choice = choice.get("allowed_tools", choice)["mode"]
        return choice in ("auto", "none")
