"""What the mask did to an output, as JSON and as an HTML page drawn from that JSON."""

import html
import json
from dataclasses import asdict, dataclass
from importlib.resources import files
from string import Template
from typing import Any

from handrail.generation.result import Result
from handrail.generation.trace import Candidate, Step

# A step's level is how many of these its allowed mass falls below. Every view colours by it.
LEVEL_BOUNDS = (0.9, 0.5, 0.1, 0.01)


def level(allowed_mass: float) -> int:
    return sum(allowed_mass < bound for bound in LEVEL_BOUNDS)


@dataclass(frozen=True)
class Explanation:
    """A result and, to compare it with, what the same seed gave with no constraint."""

    result: Result
    unconstrained: Result | None = None

    @property
    def parts_at(self) -> int | None:
        """The first step at which the two outputs differ, or None if they never do."""
        if self.unconstrained is None:
            return None
        pairs = enumerate(zip(self.result.steps, self.unconstrained.steps, strict=False))
        return next((index for index, (ours, free) in pairs if ours.token_id != free.token_id), None)

    def to_json(self) -> dict[str, Any]:
        unconstrained = self.unconstrained and describe_result(self.unconstrained)
        return describe_result(self.result) | {"unconstrained": unconstrained, "parts_at": self.parts_at}

    def to_html(self) -> str:
        """A page that loads nothing from anywhere else."""
        static = files("handrail.generation") / "static"
        return Template((static / "report.html").read_text("utf-8")).substitute(
            style=(static / "trace.css").read_text("utf-8"),
            script=(static / "trace.js").read_text("utf-8"),
            # With no "<" in it, the data cannot close its element.
            report=json.dumps(self.to_json()).replace("<", "\\u003c"),
        )

    def _repr_html_(self) -> str:
        return (
            '<iframe title="What the mask did" sandbox="allow-scripts" '
            f'style="width:100%;height:40em;border:0" srcdoc="{html.escape(self.to_html())}"></iframe>'
        )


def describe_result(result: Result) -> dict[str, Any]:
    return {
        "text": result.text,
        "finish_reason": result.finish_reason,
        "abstention": result.abstention,
        "allowed_mass": result.allowed_mass,
        "is_proved_best": result.is_proved_best,
        "estimate": result.estimate and asdict(result.estimate),
        "fields": {
            pointer: asdict(field) | {"level": level(field.allowed_mass)}
            for pointer, field in result.fields.items()
        },
        "steps": [describe_step(step) for step in result.steps],
    }


def describe_step(step: Step) -> dict[str, Any]:
    return _describe_candidate(step) | {
        "bytes": list(step.output),  # a character can be split over steps
        "allowed_mass": step.allowed_mass,
        "level": level(step.allowed_mass),
        "is_forced_by_budget": step.is_forced_by_budget,
        "banned_choice": step.banned_choice and step.banned_choice.text,
        "candidates": [_describe_candidate(candidate) for candidate in step.candidates],
    }


def _describe_candidate(candidate: Candidate) -> dict[str, Any]:
    return {
        "token_id": candidate.token_id,
        "text": candidate.text,
        "is_end": candidate.is_end,
        "is_allowed": candidate.is_allowed,
        "raw_probability": candidate.raw_probability,
        "masked_probability": candidate.masked_probability,
    }
